"""Input pipelines of TF1: queues, the threads that fill them, readers and batches."""
