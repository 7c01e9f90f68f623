// The experimental eager functions, the unified API, DLPack, monitoring and sessions' extras.
#include <pthread.h>

#include <initializer_list>

#include "eager_helpers.h"
#include "graph_helpers.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"
#include "tensorflow/c/eager/dlpack.h"

static TFE_Context* c;
static TFE_TensorHandle* m;

#include "parts/dlpack.h"
#include "parts/monitoring.h"
#include "parts/unified.h"

static void show_attrs(TFE_Op* op) {
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_OpAttrsSerialize(TFE_OpGetAttrs(op), buffer, s);
  OK();
  show_message("NameAttrList", buffer);
}

static void e10_attributes_merge_and_serialize(void) {
  TFE_Op *first = op_on(c, "MatMul", NULL, NULL), *second = op_on(c, "MatMul", m, m);
  TFE_OpSetAttrBool(first, "transpose_a", 1);
  TFE_OpSetAttrBool(first, "transpose_b", 1);
  TFE_OpSetAttrValueProto(second, "transpose_b", "\x28\x00", 2, s);
  OK();
  TFE_OpSetAttrValueProto(second, "grad_a", "\xff", 1, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_OpAddAttrs(second, TFE_OpGetAttrs(first));
  TFE_DeleteOp(first);
  show_attrs(second);
  CHECK_TENSOR(value_of(execute(second)), "float[2,2] 10 14 14 20");
}

static void e11_an_op_is_cloned_and_reset(void) {
  TFE_Op* op = op_on(c, "MatMul", m, m);
  TFE_Op* clone = TFE_NewOp(TFE_OpGetContext(op, s), TFE_OpGetName(op, s), s);
  TFE_OpAddAttrs(clone, TFE_OpGetAttrs(op));
  for (int index = 0; index < TFE_OpGetFlatInputCount(op, s); index++)
    TFE_OpAddInput(clone, TFE_OpGetFlatInput(op, index, s), s);
  CHECK_TENSOR(value_of(execute(clone)), "float[2,2] 7 10 15 22");
  TFE_OpReset(op, "NoSuchOp", NULL, s);
  EXPECT(TF_NOT_FOUND);
  TFE_OpReset(op, "Neg", CPU1, s);
  SHOW_TEXT(TFE_OpGetDevice(op, s));
  SHOW(TFE_OpGetFlatInputCount(op, s));
  TFE_OpAddInput(op, m, s);
  TFE_TensorHandle* result = execute(op);
  SHOW_TEXT(TFE_TensorHandleDeviceType(result, s));
  SHOW(TFE_TensorHandleDeviceID(result, s));
  CHECK_TENSOR(value_of(result), "float[2,2] -1 -2 -3 -4");
}

static void count_release(void*, size_t, void* count) { ++*(int*)count; }

static void e17_handles_share_memory(void) {
  alignas(64) static float data[] = {1, 2, 3, 4};
  const int64_t dims[] = {2, 2};
  int released = 0;
  TFE_TensorHandle* handle = TFE_NewTensorHandleFromDeviceMemory(c, CPU0, TF_FLOAT, dims, 2, data, sizeof data,
                                                                 count_release, &released, s);
  CHECK(TFE_TensorHandleDevicePointer(handle, s) == data);
  SHOW(TFE_TensorHandleDeviceMemorySize(handle, s));
  TFE_TensorHandle* square = execute(op_on(c, "MatMul", handle, handle));
  SHOW(((float*)TFE_TensorHandleDevicePointer(square, s))[3]);
  TFE_DeleteTensorHandle(square);
  for (float first : {5.f, 1.f}) {
    data[0] = first;
    SHOW_TENSOR(TFE_TensorHandleResolve(handle, s));
  }
  CHECK(released == 0);
  TFE_DeleteTensorHandle(handle);
  CHECK(released == 1);
  CHECK(!TFE_NewTensorHandleFromDeviceMemory(c, "/device:NONE:0", TF_FLOAT, dims, 2, data, sizeof data,
                                             count_release, &released, s));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(released == 2);
  if (on_headrace()) {
    CHECK(!TFE_NewTensorHandleFromDeviceMemory(c, CPU0, TF_FLOAT, dims, 2, data, 8, count_release, &released, s));
    EXPECT(TF_INVALID_ARGUMENT);
    CHECK(released == 3);
    CHECK(!TFE_NewTensorHandleFromDeviceMemory(c, CPU0, TF_FLOAT, NULL, 0, NULL, 4, NULL, NULL, s));
    EXPECT(TF_INVALID_ARGUMENT);
  }
  CHECK_TENSOR(value_of(TFE_NewTensorHandleFromScalar(TF_FLOAT, data + 2, sizeof(float), s)), "float[] 3");
  TF_Tensor* tensor = TFE_AllocateHostTensor(c, TF_FLOAT, dims, 2, s);
  memcpy(TF_TensorData(tensor), data, TF_TensorByteSize(tensor));
  CHECK_TENSOR(value_of(TFE_NewTensorHandleFromTensor(c, tensor, s)), "float[2,2] 1 2 3 4");
  TF_DeleteTensor(tensor);
}

// It adds the function `negate`, and gives it.
static TF_Function* add_negate(void) {
  g = TF_NewGraph();
  TF_Output x = feed("x", TF_FLOAT), y = add("Neg", "y", x, NONE);
  TF_Function* function = TF_GraphToFunction(g, "negate", 0, -1, NULL, 1, &x, 1, &y, NULL, NULL, NULL, s);
  TFE_ContextAddFunction(c, function, s);
  return function;
}

static void g11_debug_text_and_a_context_s_functions(void) {
  TF_DeleteFunction(add_negate());
  size_t length = 0;
  const char* text = TF_GraphDebugString(g, &length);
  CHECK(strstr(text, "Neg") && strlen(text) == length);
  free((void*)text);
  TF_DeleteGraph(g);
  TF_Function* function = TFE_ContextGetFunction(c, "negate", s);
  char* other = TF_FunctionDebugString(function, &length);
  CHECK(strstr(other, "negate") && strlen(other) == length);
  free(other);
  TF_DeleteFunction(function);
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_ContextGetFunctionDef(c, "absent", buffer, s);
  EXPECT(TF_NOT_FOUND);
  TFE_ContextGetFunctionDef(c, "negate", buffer, s);
  TF_DeleteFunction(TF_FunctionImportFunctionDef(buffer->data, buffer->length, s));
  CHECK(memmem(buffer->data, buffer->length, "negate", 6));
  TF_DeleteBuffer(buffer);
  TFE_ContextEnableGraphCollection(c);
  TFE_DeleteTensorHandle(execute(op_on(c, "negate", m, NULL)));
  TFE_ContextExportRunMetadata(c, buffer = TF_NewBuffer(), s);
  CHECK(buffer->length > 0);
  TF_DeleteBuffer(buffer);
  TFE_ContextDisableGraphCollection(c);
}

static void e6_soft_placement_and_small_questions(void) {
  for (int is_soft = 0; is_soft < 2; is_soft++) {
    TFE_ContextSetSoftDevicePlacement(c, is_soft, s);
    TFE_Op* op = op_on(c, "Neg", m, NULL);
    TFE_OpSetDevice(op, "/device:GPU:7", s);
    TFE_DeleteTensorHandle(execute(op));
    EXPECT(is_soft ? TF_OK : TF_INVALID_ARGUMENT);
  }
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_HostAddressSpace(c, buffer);
  printf("%.*s\n", (int)buffer->length, (const char*)buffer->data);
  TF_DeleteBuffer(buffer);
  SHOW(TF_OpIsStateful("RandomUniform", s));
  SHOW(TF_OpIsStateful("Neg", s));
  SHOW_TEXT(TF_GetNumberAttrForOpListInput("AddN", 0, s));
  CHECK(!TF_GetNumberAttrForOpListInput("Neg", 0, s));
  SHOW_CODE();
  TF_MakeInternalErrorStatus(s, "50% wrong");
  EXPECT_NAMING(TF_INTERNAL, "50% wrong");
  show_message("ConfigProto", TF_CreateConfig(0, 1, 2));
  show_message("ConfigProto", TF_CreateConfig(1, 0, 1));
  show_message("RunOptions", TF_CreateRunOptions(1));
}

static void* is_asynchronous_here(void*) {
  TFE_Executor* executor = TFE_ContextGetExecutorForThread(c);
  bool answer = TFE_ExecutorIsAsync(executor);
  TFE_DeleteExecutor(executor);
  return answer ? c : NULL;
}

// Its kernel fails, and nothing before that.
static TFE_TensorHandle* failing(void) {
  TFE_TensorHandle *one = handle_of(int_scalar(1)), *zero = handle_of(int_scalar(0));
  TFE_TensorHandle* result = execute(op_on(c, "FloorDiv", one, zero));
  TFE_DeleteTensorHandle(one);
  TFE_DeleteTensorHandle(zero);
  return result;
}

static void x1_to_x4_executors(void) {
  TFE_Executor *before = TFE_ContextGetExecutorForThread(c), *executor = TFE_NewExecutor(true, true, 0);
  TFE_ContextSetExecutorForThread(c, executor);
  pthread_t thread;
  void* answer;
  pthread_create(&thread, NULL, is_asynchronous_here, NULL);
  pthread_join(thread, &answer);
  CHECK(is_asynchronous_here(NULL) && !answer);
  CHECK_TENSOR(value_of(execute(op_on(c, "MatMul", m, m))), "float[2,2] 7 10 15 22");

  CHECK(!TFE_TensorHandleCopyToDevice(m, c, "NONE:0", s));
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_TensorHandle* failed = failing();
  OK();
  TFE_ExecutorWaitForAllPendingNodes(executor, s);
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!execute(op_on(c, "Neg", m, NULL)));
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_ExecutorClearError(executor);
  CHECK_TENSOR(value_of(execute(op_on(c, "Neg", m, NULL))), "float[2,2] -1 -2 -3 -4");
  TFE_TensorHandleGetStatus(failed, s);
  SHOW_CODE();
  CHECK(!value_of(failed));
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_DeleteTensorHandle(failing());
  TFE_ContextAsyncWait(c, s);
  SHOW_CODE();
  TFE_ContextAsyncWait(c, s);
  SHOW_CODE();

  TFE_ContextSetExecutorForThread(c, before);
  TFE_DeleteExecutor(executor);
  TFE_DeleteExecutor(before);
  CHECK(!failing());
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK_TENSOR(value_of(execute(op_on(c, "Neg", m, NULL))), "float[2,2] -1 -2 -3 -4");
}

static void show_cancelling(void* manager) {
  SHOW(TFE_CancellationManagerIsCancelling((TFE_CancellationManager*)manager));
  SHOW(TFE_CancellationManagerIsCancelled((TFE_CancellationManager*)manager));
}

static void x5_x6_cancellation(void) {
  TFE_CancellationManager* manager = TFE_NewCancellationManager();
  TFE_CancelCallback callback = {show_cancelling, manager};
  TFE_CancellationToken tokens[4];
  for (int index = 0; index < 4; index++) tokens[index] = TFE_CancellationManagerGetToken(manager);
  for (int index = 0; index < 3; index++)
    CHECK(TFE_CancellationManagerRegisterCallback(manager, tokens[index], &callback, "show"));
  CHECK(TFE_CancellationManagerDeregisterCallback(manager, tokens[0]));
  CHECK(TFE_CancellationManagerTryDeregisterCallback(manager, tokens[1]));
  show_cancelling(manager);
  TFE_CancellationManagerStartCancel(manager);
  show_cancelling(manager);
  CHECK(!TFE_CancellationManagerRegisterCallback(manager, tokens[3], &callback, "late"));
  CHECK(!TFE_CancellationManagerDeregisterCallback(manager, tokens[2]));

  TF_DeleteFunction(add_negate());
  TF_DeleteGraph(g);
  TFE_Op *call = op_on(c, "negate", m, NULL), *plain = op_on(c, "MatMul", m, m);
  TFE_OpSetCancellationManager(call, manager, s);
  TFE_OpSetCancellationManager(plain, manager, s);
  CHECK(!execute(call));
  EXPECT(TF_CANCELLED);
  CHECK_TENSOR(value_of(execute(plain)), "float[2,2] 7 10 15 22");
  CHECK_TENSOR(value_of(execute(op_on(c, "negate", m, NULL))), "float[2,2] -1 -2 -3 -4");
  TFE_DeleteCancellationManager(manager);
}

static void* dequeue(void* session) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor* tensor = TF_DequeueNamedTensor((TF_Session*)session, 3, status);
  TF_DeleteStatus(status);
  return tensor;
}

ON_GRAPH(s11_named_queues) {
  const TF_DataType types[] = {TF_FLOAT};
  TF_OperationDescription* description = start("FIFOQueueV2", "queue", NONE, NONE);
  TF_SetAttrTypeList(description, "component_types", types, 1);
  TF_Output queue = finish(description), value = feed("arg_tensor_enqueue_3", TF_FLOAT);
  TF_AddInputList(description = start("QueueEnqueueV2", "fifo_queue_enqueue_3", queue, NONE), &value, 1);
  finish(description);
  description = start("QueueDequeueV2", "fifo_queue_dequeue_3", queue, NONE);
  TF_SetAttrTypeList(description, "component_types", types, 1);
  finish(description);
  TF_Session* session = new_session();
  pthread_t thread;
  void* found;
  pthread_create(&thread, NULL, dequeue, session);
  TF_Tensor* tensor = matrix(1, 2, 3, 4);
  TF_EnqueueNamedTensor(session, 3, tensor, s);
  OK();
  memset(TF_TensorData(tensor), 0, on_headrace() ? TF_TensorByteSize(tensor) : 0);
  pthread_join(thread, &found);
  CHECK_TENSOR((TF_Tensor*)found, "float[2,2] 1 2 3 4");
  CHECK(!TF_DequeueNamedTensor(session, 4, s));
  EXPECT(TF_INTERNAL);
  TF_EnqueueNamedTensor(session, 4, tensor, s);
  EXPECT(TF_INTERNAL);
  TF_DeleteTensor(tensor);
  end_session(session);
  if (!on_headrace()) return;
  TF_SessionOptions* options = TF_NewSessionOptions();  // L17
  TF_SetConfig(options, "\x58\x14", 2, s);              // operation_timeout_in_ms: 20
  CHECK(!TF_DequeueNamedTensor(session = TF_NewSession(g, options, s), 3, s));
  EXPECT(TF_DEADLINE_EXCEEDED);
  TF_DeleteSessionOptions(options);
  end_session(session);
}

static void the_checkpoint_reader(void) {
  TF_NewCheckpointReader(data_path("absent"), s);
  EXPECT(TF_NOT_FOUND);
  TF_CheckpointReader* reader = TF_NewCheckpointReader(data_path("checkpoint"), s);
  OK();
  for (int index = 0; index < TF_CheckpointReaderSize(reader); index++) {
    const char* name = TF_CheckpointReaderGetVariable(reader, index);
    int64_t dims[2] = {-1, -1};
    int rank = TF_CheckpointReaderGetVariableNumDims(reader, name);
    TF_CheckpointReaderGetVariableShape(reader, name, dims, rank, s);
    printf("%s: %d, type %d, rank %d, %d %d\n", name, TF_CheckpointReaderHasTensor(reader, name),
           TF_CheckpointReaderGetVariableDataType(reader, name), rank, (int)dims[0], (int)dims[1]);
    SHOW_TENSOR(TF_CheckpointReaderGetTensor(reader, name, s));
  }
  int64_t dims[3];
  TF_CheckpointReaderGetVariableShape(reader, "weights", dims, 3, s);
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!TF_CheckpointReaderHasTensor(reader, "absent") && !TF_CheckpointReaderGetTensor(reader, "absent", s));
  EXPECT(TF_NOT_FOUND);
  TF_DeleteCheckpointReader(reader);
}

int main(int count, char** arguments) {
  begin(count, arguments);
  c = new_context(0);
  m = handle_of(matrix(1, 2, 3, 4));
  RUN(e10_attributes_merge_and_serialize);
  RUN(e11_an_op_is_cloned_and_reset);
  RUN(e17_handles_share_memory);
  RUN(g11_debug_text_and_a_context_s_functions);
  RUN(e6_soft_placement_and_small_questions);
  RUN(x1_to_x4_executors);
  RUN(x5_x6_cancellation);
  RUN(s11_named_queues);
  RUN(the_checkpoint_reader);
  RUN(u2_an_unknown_engine);
  RUN(u3_eager_ops);
  RUN(u1_u4_u5_u7_tracing_with_both_engines);
  RUN(u6_u8_misuse);
  RUN(u13_a_function_inside_a_trace);
  RUN(dl1_export_shares_memory);
  RUN(dl1_to_dl3_import);
  RUN(dl4_to_dl6_dtypes_and_refusals);
  RUN(m1_m2_m7_counters);
  RUN(m3_gauges);
  RUN(m4_m5_samplers);
  TFE_DeleteTensorHandle(m);
  TFE_DeleteContext(c);
  return end();
}
