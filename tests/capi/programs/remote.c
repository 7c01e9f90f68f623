// Headrace alone. It passes on the real library too, but there it listens on every interface.
#include <signal.h>
#include <unistd.h>

#include "eager_helpers.h"
#include "graph_helpers.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_experimental.h"

#define TASK(job, index) "/job:" job "/replica:0/task:" #index
#define ON(job, index) TASK(job, index) "/device:CPU:0"
#define SQUARED "float[2,2] 7 10 15 22"

static int ports[5];
static TFE_Context* c;
static TFE_TensorHandle* m;

// The job `worker` has the first `count` ports. The client is `client`, on the port at `own`.
static TF_Buffer* server_def(const char* job, int index, int count, const char* client, int own) {
  char text[1024], *end = text + sprintf(text, "protocol: 'grpc' job_name: '%s' task_index: %d ", job, index);
  end += sprintf(end, "cluster { job { name: 'worker' ");
  for (int task = 0; task < count; task++) end += sprintf(end, "tasks { key: %d value: 'localhost:%d' } ", task, ports[task]);
  sprintf(end, "} job { name: '%s' tasks { key: 0 value: 'localhost:%d' } } }", client, ports[own]);
  TF_Buffer* buffer = TFE_GetServerDef(text, s);
  OK();
  return buffer;
}

static TFE_TensorHandle* run_on(TFE_Op* op, const char* device) { return TFE_OpSetDevice(op, device, s), execute(op); }

static void on_signal(int number) {}

static void r4_a_cluster_of_one_only_names_this_process(void) {
  if (!on_headrace()) return;
  TFE_Context* context = new_context(0);
  TF_Buffer* definition = server_def("alone", 0, 0, "alone", 2);
  TFE_ContextSetServerDef(context, 0, definition->data, definition->length, s);
  TFE_TensorHandle* x = handle_of(int_scalar(1));
  CHECK_TEXT(TFE_TensorHandleDeviceName(x, s), ON("alone", 0));
  CHECK(TFE_ContextCheckAlive(context, TASK("alone", 0), s));
  TFE_DeleteContext(context);
  CHECK_TEXT(TFE_TensorHandleDeviceName(x, s), CPU0);
  TFE_DeleteTensorHandle(x);
  TF_DeleteBuffer(definition);
}

static void r1_r13_a_worker_computes(void) {
  CHECK(!TFE_GetServerDef("nonsense", s));
  EXPECT(on_headrace() ? TF_INVALID_ARGUMENT : TF_INTERNAL);
  TF_Buffer* definition = server_def("client", 0, 2, "client", 3);
  if (on_headrace()) {
    TFE_ContextUpdateServerDef(c, 0, definition->data, definition->length, s);
    EXPECT(TF_INVALID_ARGUMENT);
  }
  TFE_ContextSetServerDef(c, 0, "\xff", 1, s);
  EXPECT(TF_INVALID_ARGUMENT);
  struct sigaction before, after;
  signal(SIGTERM, on_signal);
  sigaction(SIGSEGV, NULL, &before);
  TFE_ContextSetServerDef(c, 0, definition->data, definition->length, s);
  OK();
  sigaction(SIGSEGV, NULL, &after);
  CHECK(signal(SIGTERM, SIG_DFL) == on_signal && after.sa_handler == before.sa_handler);
  TF_DeleteBuffer(definition);

  m = handle_of(matrix(1, 2, 3, 4));
  TFE_TensorHandle* there = TFE_TensorHandleCopyToDevice(m, c, ON("worker", 0), s);
  TFE_TensorHandle* square = run_on(op_on(c, "MatMul", there, there), ON("worker", 0));
  CHECK_TEXT(TFE_TensorHandleDeviceName(square, s), ON("worker", 0));
  CHECK_TENSOR(value_of(TFE_TensorHandleCopyToDevice(square, c, ON("client", 0), s)), SQUARED);
  CHECK_TENSOR(value_of(square), SQUARED);
  TFE_DeleteTensorHandle(there);
  CHECK(TFE_ContextCheckAlive(c, TASK("worker", 1), s));
  CHECK(!TFE_ContextCheckAlive(c, TASK("worker", 9), s));
  EXPECT(TF_INVALID_ARGUMENT);
}

static void add_function(const char* name, const TF_Output* inputs, int count, TF_Output result) {
  TF_Function* function = TF_GraphToFunction(g, name, 0, -1, NULL, count, inputs, 1, &result, NULL, NULL, NULL, s);
  TFE_ContextAddFunction(c, function, s);
  TF_DeleteFunction(function);
}

ON_GRAPH(r2_inputs_from_other_tasks) {
  TF_Output inputs[] = {feed("x", TF_FLOAT), feed("y", TF_FLOAT)};
  add_function("product", inputs, 2, add("MatMul", "z", inputs[0], inputs[1]));
  TFE_Executor *before = TFE_ContextGetExecutorForThread(c), *queue = TFE_NewExecutor(true, true, 0);
  for (int round = 0; round < 4; round++) {
    TFE_ContextSetExecutorForThread(c, round < 2 ? queue : before);
    TFE_TensorHandle* there = TFE_TensorHandleCopyToDevice(m, c, ON("worker", 0), s);
    CHECK_TENSOR(value_of(run_on(op_on(c, round % 2 ? "product" : "MatMul", m, there), ON("worker", 1))), SQUARED);
    TFE_DeleteTensorHandle(there);
    TFE_ContextAsyncWait(c, s);
  }
  TFE_DeleteExecutor(queue);
  TFE_DeleteExecutor(before);
}

static TFE_TensorHandle* variable_on(TFE_Context* context, const char* device, const char* name, float first) {
  TFE_Op* op = op_on(context, "VarHandleOp", NULL, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", NULL, 0, s);
  TFE_OpSetAttrString(op, "shared_name", name, strlen(name));
  TFE_TensorHandle *variable = run_on(op, device), *value = handle_of(float_scalar(first));
  int none = 0;
  op = op_on(context, "AssignVariableOp", variable, value);
  if (first) TFE_Execute(op, NULL, &none, s);
  OK();
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(value);
  TFE_ContextAsyncWait(context, s);
  OK();
  return variable;
}

static TF_Output read_on(TF_Output handle, const char* name, const char* device) {
  TF_OperationDescription* description = start("ReadVariableOp", name, handle, NONE);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetDevice(description, device);
  return finish(description);
}

ON_GRAPH(r8_r9_a_function_spans_tasks) {
  TFE_TensorHandle* parts[] = {variable_on(c, ON("client", 0), "a", 1), variable_on(c, ON("worker", 0), "b", 2),
                               variable_on(c, ON("worker", 1), "c", 3)};
  int count = 3;
  TFE_TensorHandle* packed = TFE_CreatePackedTensorHandle(c, parts, &count, s);
  CHECK_TEXT(TFE_TensorHandleDeviceName(packed, s), TASK("client", 0) "/device:COMPOSITE:0");
  CHECK(TFE_TensorHandleDataType(packed) == TF_RESOURCE && TFE_TensorHandleNumDims(packed, s) == 0);
  TF_Output handle = feed("handle", TF_RESOURCE);
  TF_Output sum = add("Add", "two", read_on(handle, "a", ON("client", 0)), read_on(handle, "b", ON("worker", 0)));
  add_function("total", &handle, 1, add("Add", "three", sum, read_on(handle, "c", "/job:worker/task:1/device:CPU:0")));
  CHECK_TENSOR(value_of(execute(op_on(c, "total", packed, NULL))), "float[] 6");
  CHECK_TENSOR(value_of(run_on(op_on(c, "total", packed, NULL), ON("worker", 1))), "float[] 6");
  TFE_DeleteTensorHandle(packed);
  for (int index = 0; index < count; index++) TFE_DeleteTensorHandle(parts[index]);
}

static void r5_r6_updates(void) {
  TF_Buffer *same = server_def("client", 0, 2, "client", 3), *more = server_def("client", 0, 3, "client", 3);
  TFE_ContextUpdateServerDef(c, 0, same->data, same->length, s);
  OK();
  if (on_headrace()) {  // The real one goes on trying.
    TFE_ContextUpdateServerDefWithTimeout(c, 0, more->data, more->length, 1000, s);
    EXPECT_NAMING(TF_UNAVAILABLE, "task:2");
  }
  TFE_ContextUpdateServerDef(c, 0, same->data, same->length, s);
  OK();
  CHECK_TENSOR(value_of(run_on(op_on(c, "MatMul", m, m), ON("worker", 1))), SQUARED);
  TF_DeleteBuffer(same);
  TF_DeleteBuffer(more);
}

static void r3_r7_contexts_share_a_worker(void) {
  TFE_TensorHandle* first = variable_on(c, ON("worker", 0), "shared", 1.2f);
  TFE_Context* other = new_context(1);
  TF_Buffer* definition = server_def("client", 0, 1, "client", 4);
  TFE_ContextSetServerDefWithTimeout(other, 0, definition->data, definition->length, 60000, s, false);
  TFE_TensorHandle* second = variable_on(other, ON("worker", 0), "shared", 0);
  TFE_Op* op = op_on(other, "ReadVariableOp", second, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  CHECK_TENSOR(value_of(execute(op)), "float[] 1.2");
  TFE_DeleteTensorHandle(run_on(op_on(other, "MatMul", m, m), ON("worker", 0)));
  TFE_DeleteTensorHandle(first);
  TFE_DeleteTensorHandle(second);
  TFE_DeleteContext(other);
  TF_DeleteBuffer(definition);
}

static void r4_a_new_server_def(void) {
  TF_Buffer* definition = server_def("renamed", 0, 1, "renamed", 2);
  TFE_ContextSetServerDefWithTimeoutAndRetries(c, 0, definition->data, definition->length, 60000, 1, s, false);
  OK();
  TFE_TensorHandle* x = handle_of(matrix(1, 2, 3, 4));
  CHECK(!TFE_TensorHandleCopyToDevice(x, c, ON("client", 0), s) && !TFE_TensorHandleCopyToDevice(x, c, ON("worker", 1), s));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK_TENSOR(value_of(run_on(op_on(c, "MatMul", x, x), ON("renamed", 0))), SQUARED);
  CHECK_TENSOR(value_of(run_on(op_on(c, "MatMul", x, x), ON("worker", 0))), SQUARED);
  TFE_DeleteTensorHandle(x);
  TF_DeleteBuffer(definition);
}

// The cases share one cluster, which is left for the library to end when the program does.
int main(int count, char** arguments) {
  begin(count, arguments);
  for (int index = 0; index < COUNT(ports); index++) ports[index] = TF_PickUnusedPortOrDie();
  for (int task = 0; task < 2; task++) {
    TF_Buffer* definition = server_def("worker", task, 2, "client", 3);
    TF_ServerStart(TF_NewServer(definition->data, definition->length, s), s);
    TF_DeleteBuffer(definition);
  }
  c = new_context(0);
  RUN(r4_a_cluster_of_one_only_names_this_process);
  RUN(r1_r13_a_worker_computes);
  RUN(r2_inputs_from_other_tasks);
  RUN(r8_r9_a_function_spans_tasks);
  RUN(r5_r6_updates);
  RUN(r3_r7_contexts_share_a_worker);
  RUN(r4_a_new_server_def);
  return end();
}
