// Headrace alone. The wheel exports no counter readers, and no function for a handle's text.
// Nor does it check that an index is not negative.
#include "eager_helpers.h"
#include "graph_helpers.h"
#include "tensorflow/c/eager/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_experimental_reader.h"

static void m6_counter_readers(void) {
  TFE_MonitoringCounter0* plain = TFE_MonitoringNewCounter0("test/plain", s, "text");
  TFE_MonitoringCounter1* labelled = TFE_MonitoringNewCounter1("test/labelled", s, "text", "label");
  TFE_MonitoringCounterCellIncrementBy(TFE_MonitoringGetCellCounter0(plain), 10);
  TFE_MonitoringCounterReader* first = TFE_MonitoringNewCounterReader("test/plain");
  TFE_MonitoringCounterReader* second = TFE_MonitoringNewCounterReader("test/labelled");
  TFE_MonitoringCounterCellIncrementBy(TFE_MonitoringGetCellCounter0(plain), 1);
  TFE_MonitoringCounterCellIncrementBy(TFE_MonitoringGetCellCounter1(labelled, "one"), 1);
  CHECK(TFE_MonitoringReadCounter0(first) == 1);
  CHECK(TFE_MonitoringReadCounter1(second, "one") == 1 && TFE_MonitoringReadCounter1(second, "other") == 0);
  TFE_MonitoringDeleteCounter0(plain);
  TFE_MonitoringDeleteCounter1(labelled);
  CHECK(TFE_MonitoringReadCounter0(first) == 0);  // M2
  TFE_MonitoringDeleteCounterReader(first);
  TFE_MonitoringDeleteCounterReader(second);
}

// It deletes the handle.
static void check_debug_text(TFE_TensorHandle* handle, const char* wanted) {
  size_t length;
  char* text = TFE_TensorHandleDebugString(handle, &length);
  CHECK_TEXT(text, wanted);
  CHECK(length == strlen(wanted));
  free(text);
  TFE_DeleteTensorHandle(handle);
}

static TFE_TensorHandle* no_copy_in(TFE_Context* c, TFE_TensorHandle* h, TF_Status* status, void* info) { return NULL; }
static TFE_TensorHandle* no_copy_out(TFE_Context* c, TFE_TensorHandle* h, const char* to, TF_Status* status, void* info) {
  return NULL;
}
static void no_execute(const TFE_Op* op, int* count, TFE_TensorHandle** outputs, TF_Status* status, void* info) {}
static void nothing(void* data) {}
static int no_rank(void* data, TF_Status* status) { return TF_SetStatus(status, TF_INTERNAL, "unknown"), -1; }
static int64_t no_dim(void* data, int index, TF_Status* status) { return -1; }
static TF_Buffer* summarize(void* data, TF_Status* status) { return TF_NewBufferFromString("secret", 6); }

static void h1_h2_h4_h5_handles_as_text(void) {
  check_debug_text(handle_of(float_scalar(3)), "TensorHandle(3, shape=[], dtype=DT_FLOAT, device=\"" CPU0 "\")");
  check_debug_text(handle_of(matrix(1, 2, 3, 4)),
                   "TensorHandle([[1 2]\n [3 4]], shape=[2,2], dtype=DT_FLOAT, device=\"" CPU0 "\")");
#define CUSTOM "/job:localhost/replica:0/task:0/device:CUSTOM:0"
  TFE_Context* context = new_context(0);
  TFE_CustomDevice device = {TFE_CUSTOM_DEVICE_VERSION, no_copy_in, no_copy_out, no_execute, nothing, NULL, NULL};
  TFE_CustomDeviceTensorHandle methods = {TFE_CUSTOM_DEVICE_VERSION, no_rank, no_dim, nothing, summarize};
  TFE_RegisterCustomDevice(context, device, CUSTOM, NULL, s);
  check_debug_text(TFE_NewCustomDeviceTensorHandle(context, CUSTOM, TF_INT32, NULL, methods, s),
                   "TensorHandle(secret, shape=<error computing shape>, dtype=DT_INT32, device=\"" CUSTOM "\")");
  methods.summarize = NULL;
  check_debug_text(TFE_NewCustomDeviceTensorHandle(context, CUSTOM, TF_INT32, NULL, methods, s),
                   "TensorHandle(<error computing value>, shape=<error computing shape>, dtype=DT_INT32, device=\"" CUSTOM "\")");
  TFE_DeleteContext(context);
}

ON_GRAPH(s3_f8_negative_indices) {
  TF_Output x = constant("x", float_scalar(1)), y = add("Neg", "y", x, NONE), before = out(x.oper, -1);
  TF_Session* session = new_session();
  CHECK(!fetch_in(session, before, NONE, NULL, NONE, NULL));
  EXPECT(TF_OUT_OF_RANGE);
  end_session(session);
  CHECK(!TF_GraphToFunction(g, "f", 0, -1, NULL, 1, &before, 1, &y, NULL, NULL, NULL, s));
  EXPECT(TF_OUT_OF_RANGE);
  TF_UpdateEdge(g, x, in(y.oper, -1), s);
  EXPECT(TF_OUT_OF_RANGE);
  CHECK(!TF_FinishOperation(start("Neg", "z", before, NONE), s));
  EXPECT(TF_INVALID_ARGUMENT);
}

int main(int count, char** arguments) {
  begin(count, arguments);
  RUN(m6_counter_readers);
  RUN(h1_h2_h4_h5_handles_as_text);
  RUN(s3_f8_negative_indices);
  return end();
}
