"""Optimisers, learning rates, and checkpoints that go by name."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.graphs": "write_graph",
        "api.summary.file_writer": "summary_iterator",
        "api.v1.assigning": """create_global_step get_global_step get_or_create_global_step
            global_step""",
        "api.v1.averages": "ExponentialMovingAverage",
        "api.v1.checkpoint_state": """NewCheckpointReader checkpoint_exists remove_checkpoint
            update_checkpoint_state""",
        "api.v1.feeding.batches": "batch batch_join shuffle_batch shuffle_batch_join",
        "api.v1.feeding.producers": """input_producer limit_epochs match_filenames_once
            range_input_producer slice_input_producer string_input_producer""",
        "api.v1.feeding.runners": "QueueRunner add_queue_runner start_queue_runners",
        "api.v1.ftrl": "FtrlOptimizer",
        "api.v1.hooks": """CheckpointSaverHook CheckpointSaverListener FeedFnHook FinalOpsHook
            LoggingTensorHook NanLossDuringTrainingError NanTensorHook SessionRunArgs
            SessionRunContext SessionRunHook SessionRunValues StepCounterHook StopAtStepHook
            SummarySaverHook""",
        "api.v1.meta_graphs": "export_meta_graph",
        "api.v1.monitored": """ChiefSessionCreator MonitoredSession MonitoredTrainingSession
            Scaffold SessionCreator SingularMonitoredSession""",
        "api.v1.object_checkpoints": "Checkpoint",
        "api.v1.optimizers": """AdadeltaOptimizer AdagradOptimizer AdamOptimizer
            GradientDescentOptimizer MomentumOptimizer Optimizer RMSPropOptimizer""",
        "api.v1.saver": "Saver import_meta_graph",
        "api.v1.schedules": """cosine_decay cosine_decay_restarts exponential_decay
            inverse_time_decay linear_cosine_decay natural_exp_decay piecewise_constant
            piecewise_constant_decay=piecewise_constant polynomial_decay""",
        "api.v1.supervising": "Supervisor replica_device_setter",
        "api.v1.warm_start": "init_from_checkpoint",
        "formats.messages": "SaverDef",
    },
    submodules="queue_runner",
    left_out="""AdagradDAOptimizer ClusterSpec GlobalStepWaiterHook LooperThread ProfilerHook
        ProximalAdagradOptimizer ProximalGradientDescentOptimizer SecondOrStepTimer Server
        SessionManager SyncReplicasOptimizer WorkerSessionCreator""",
)
