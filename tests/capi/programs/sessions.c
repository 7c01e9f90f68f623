// Behaviours S, C7 and C8: sessions, SavedModels, servers and the registries.
#include <pthread.h>

#include "graph_helpers.h"

static const int64_t TWO[] = {2};

ON_GRAPH(s1_s2_a_run_follows_the_graph) {
  TF_Output x = feed("feed", TF_INT32), sum = add("Add", "sum", x, constant("two", int_scalar(2)));
  TF_Session* session = new_session();
  for (int round = 0; round < 4; round++) CHECK_TENSOR(fetch_in(session, sum, x, int_scalar(3), NONE, NULL), "int[] 5");
  TF_Output negated = add("Neg", "neg", sum, NONE);
  CHECK_TENSOR(fetch_in(session, negated, x, int_scalar(7), NONE, NULL), "int[] -9");
  CHECK_TENSOR(fetch_in(session, negated, sum, int_scalar(7), NONE, NULL), "int[] -7");
  const int32_t values[] = {3, 2, 5};
  const int64_t three[] = {3};
  TF_Output least = add("Min", "least", x, constant("zero", int_scalar(0)));
  CHECK_TENSOR(fetch_in(session, least, x, tensor_of(TF_INT32, three, 1, values), NONE, NULL), "int[] 2");
  TF_ExtendSession(session, s);
  const TF_Output twice[] = {out(named("two"), 0), out(named("two"), 0)};
  TF_Tensor* results[2];
  TF_SessionRun(session, NULL, NULL, NULL, 0, twice, results, 2, NULL, 0, NULL, s);
  CHECK_TENSOR(results[0], "int[] 2");
  CHECK_TENSOR(results[1], "int[] 2");
  end_session(session);
}

ON_GRAPH(s3_s4_bad_runs) {
  const int32_t values[] = {1, 2};
  TF_Output x = shaped_feed("wanted", TF_INT32, NULL, 0), y = add("Neg", "y", x, NONE);
  TF_Session* session = new_session();
  CHECK(!fetch_in(session, y, NONE, NULL, NONE, NULL));
  EXPECT_NAMING(TF_INVALID_ARGUMENT, "wanted");
  CHECK(!fetch_in(session, y, x, float_scalar(1), NONE, NULL));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!fetch_in(session, y, x, int_scalar(1), x, int_scalar(1)));
  EXPECT(TF_INVALID_ARGUMENT);
  TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL, s);
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!fetch_in(session, out(y.oper, 1), x, int_scalar(1), NONE, NULL));
  EXPECT(TF_OUT_OF_RANGE);
  CHECK(!fetch_in(session, x, x, int_scalar(1), NONE, NULL));
  EXPECT(TF_INVALID_ARGUMENT);
  for (int round = 0; round < 4; round++) {
    CHECK_TENSOR(fetch_in(session, y, x, int_scalar(1), NONE, NULL), "int[] -1");
    CHECK_TENSOR(fetch_in(session, y, x, tensor_of(TF_INT32, TWO, 1, values), NONE, NULL), "int[2] -1 -2");
  }
  if (on_headrace()) {
    TF_Tensor *none = NULL, *result, *grown = int_scalar(1);
    TF_SessionRun(session, NULL, &x, &none, 1, &y, &result, 1, NULL, 0, NULL, s);
    EXPECT(TF_INVALID_ARGUMENT);
    TF_SessionRun(session, NULL, NULL, NULL, 1, &y, &result, 1, NULL, 0, NULL, s);
    EXPECT(TF_INVALID_ARGUMENT);
    TF_SessionRun(NULL, NULL, NULL, NULL, 0, &y, &result, 1, NULL, 0, NULL, s);
    EXPECT(TF_INVALID_ARGUMENT);
    CHECK(!fetch_in(session, NONE, NONE, NULL, NONE, NULL));
    EXPECT(TF_INVALID_ARGUMENT);
    TF_SetShape(grown, TWO, 1);
    CHECK(!fetch_in(session, y, x, grown, NONE, NULL));
    EXPECT_NAMING(TF_INVALID_ARGUMENT, "too few");
  }
  end_session(session);
}

static TF_Session* configured(const char* config, size_t length) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, config, length, s);
  TF_Session* session = TF_NewSession(g, options, s);
  TF_DeleteSessionOptions(options);
  return session;
}

static void show_devices(TF_DeviceList* devices) {
  for (int index = 0; index < TF_DeviceListCount(devices); index++) {
    if (strcmp(TF_DeviceListType(devices, index, s), "CPU")) continue;
    printf("%s %d\n", TF_DeviceListName(devices, index, s), (int)TF_DeviceListMemoryBytes(devices, index, s));
    CHECK(TF_DeviceListIncarnation(devices, index, s));
  }
  CHECK(!TF_DeviceListName(devices, 99, s));
  EXPECT(TF_INVALID_ARGUMENT);
  TF_DeleteDeviceList(devices);
}

ON_GRAPH(s5_s10_devices) {
  TF_Output one = constant("one", int_scalar(1));
  TF_OperationDescription* description = start("Neg", "elsewhere", one, NONE);
  TF_SetDevice(description, "/device:CPU:1");
  TF_Output elsewhere = finish(description);
  CHECK(!fetch(one));
  EXPECT(TF_INVALID_ARGUMENT);
  const char *soft = "\x38\x01", *two_cpus = "\x0a\x07\x0a\x03" "CPU" "\x10\x02";
  for (int choice = 0; choice < 2; choice++) {
    TF_Session* session = configured(choice ? two_cpus : soft, choice ? 9 : 2);
    CHECK_TENSOR(fetch_in(session, elsewhere, NONE, NULL, NONE, NULL), "int[] -1");
    show_devices(TF_SessionListDevices(session, s));
    end_session(session);
  }
}

static void s6_closing_and_deleting(void) {
  g = TF_NewGraph();
  TF_Output one = constant("one", int_scalar(1));
  TF_Session* session = new_session();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, "\xff", 1, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_SetTarget(options, "nowhere");
  CHECK(!TF_NewSession(g, options, s));
  EXPECT(TF_NOT_FOUND);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(g);
  CHECK_TENSOR(fetch_in(session, one, NONE, NULL, NONE, NULL), "int[] 1");
  TF_CloseSession(session, s);
  CHECK(!fetch_in(session, one, NONE, NULL, NONE, NULL));
  EXPECT(TF_CANCELLED);
  end_session(session);
}

static TF_Tensor* go_on(TF_Session* session, const char* handle, TF_Output x, int value, TF_Output wanted) {
  TF_Tensor *given = int_scalar(value), *result = NULL;
  TF_SessionPRun(session, handle, &x, &given, x.oper != NULL, &wanted, &result, 1, NULL, 0, s);
  TF_DeleteTensor(given);
  return result;
}

ON_GRAPH(s7_s8_partial_runs) {
  TF_Output a = feed("a", TF_INT32), b = feed("b", TF_INT32), two = constant("two", int_scalar(2));
  TF_Output first = add("Add", "first", a, two), second = add("Add", "second", first, b);
  const TF_Output feeds[] = {a, b}, fetches[] = {first, second};
  TF_Session* session = new_session();
  const char* handle;
  TF_SessionPRunSetup(session, feeds, 2, fetches, 2, NULL, 0, &handle, s);
  CHECK(!go_on(session, handle, two, 1, first));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!go_on(session, handle, a, 1, two));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK_TENSOR(go_on(session, handle, a, 1, first), "int[] 3");
  CHECK(!go_on(session, handle, a, 1, second));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK_TENSOR(go_on(session, handle, b, 4, second), "int[] 7");
  CHECK(!go_on(session, handle, NONE, 0, second));
  EXPECT(TF_INVALID_ARGUMENT);
  TF_DeletePRunHandle(handle);
  TF_SessionPRunSetup(session, feeds, 2, fetches, 2, NULL, 0, &handle, s);
  CHECK(!go_on(session, handle, a, 1, second));
  EXPECT(TF_INVALID_ARGUMENT);
  end_session(session);
  TF_DeletePRunHandle(handle);
}

static TF_Session* load(const char* name, const char* tag, TF_Buffer* meta_graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, data_path(name), &tag, 1, g, meta_graph, s);
  TF_DeleteSessionOptions(options);
  return session;
}

static TF_Tensor* strings(const char* const* texts, const size_t* lengths, int64_t count) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_STRING, &count, 1, count * sizeof(TF_TString));
  for (int index = 0; index < count; index++) {
    TF_StringInit((TF_TString*)TF_TensorData(tensor) + index);
    TF_StringCopy((TF_TString*)TF_TensorData(tensor) + index, texts[index], lengths[index]);
  }
  return tensor;
}

ON_GRAPH(s9_a_saved_model_of_tf1) {
  char examples[4][18];
  const char* texts[4];
  const size_t lengths[] = {17, 17, 17, 17};
  for (int index = 0; index < 4; index++) {
    const float x = (float)index;
    memcpy(examples[index], "\x0a\x0f\x0a\x0d\x0a\x01x\x12\x08\x12\x06\x0a\x04", 13);
    memcpy(examples[index] + 13, &x, 4);
    texts[index] = examples[index];
  }
  CHECK(!load("absent", "serve", NULL));
  EXPECT(TF_NOT_FOUND);
  CHECK(!load("half_plus_two", "train", NULL));
  EXPECT(TF_NOT_FOUND);
  TF_Buffer* meta_graph = TF_NewBuffer();
  TF_Session* session = load("half_plus_two", "serve", meta_graph);
  CHECK(meta_graph->length > 100);
  TF_DeleteBuffer(meta_graph);
  TF_Tensor* y = fetch_in(session, out(named("y"), 0), out(named("examples"), 0), strings(texts, lengths, 4), NONE, NULL);
  CHECK_TENSOR(y, "float[4,1] 2 2.5 3 3.5");
  CHECK(!load("half_plus_two", "serve", NULL));
  EXPECT(TF_INVALID_ARGUMENT);
  end_session(session);
}

ON_GRAPH(s9_a_saved_model_with_an_asset) {
  const char* texts[] = {"two", "none", "one"};
  const size_t lengths[] = {3, 4, 3};
  TF_Session* session = load("lookup", "serve", NULL);
  TF_Output words = out(named("serving_default_words"), 0), numbers = out(named("StatefulPartitionedCall"), 0);
  CHECK_TENSOR(fetch_in(session, numbers, words, strings(texts, lengths, 3), NONE, NULL), "type9[3] 20 -10 10");
  CHECK(TF_GraphGetTensorNumDims(g, numbers, s) == 1);  // G8: wrappers size their results by it.
  end_session(session);
}

ON_GRAPH(targets_state_and_timeouts) {
  TF_OperationDescription* description = start("VariableV2", "variable", NONE, NONE);
  TF_SetAttrType(description, "dtype", TF_INT32);
  TF_SetAttrShape(description, "shape", NULL, 0);
  TF_Output variable = finish(description), x = feed("x", TF_INT32);
  const TF_Operation* assign = add("Assign", "assign", variable, x).oper;
  TF_Session* session = new_session();
  CHECK(!fetch_in(session, variable, NONE, NULL, NONE, NULL));
  EXPECT(TF_FAILED_PRECONDITION);
  TF_Tensor* value = int_scalar(5);
  TF_Buffer *metadata = TF_NewBuffer(), *soon = TF_NewBufferFromString("\x10\x20", 2);
  TF_SessionRun(session, NULL, &x, &value, 1, NULL, NULL, 0, &assign, 1, metadata, s);
  *(int32_t*)TF_TensorData(value) = 6;  // The session has its own copy.
  TF_DeleteTensor(value);
  CHECK_TENSOR(fetch_in(session, variable, NONE, NULL, NONE, NULL), "int[] 5");
  const TF_DataType type = TF_INT32;
  description = start("FIFOQueueV2", "queue", NONE, NONE);
  TF_SetAttrTypeList(description, "component_types", &type, 1);
  description = start("QueueDequeueV2", "dequeue", finish(description), NONE);
  TF_SetAttrTypeList(description, "component_types", &type, 1);
  TF_Output never = finish(description);
  TF_SessionRun(session, soon, NULL, NULL, 0, &never, &value, 1, NULL, 0, NULL, s);
  EXPECT(TF_DEADLINE_EXCEEDED);
  TF_DeleteBuffer(metadata), TF_DeleteBuffer(soon);
  end_session(session);
}

ON_GRAPH(s10_sessions_with_no_graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_DeprecatedSession* session = TF_NewDeprecatedSession(options, s);
  const char *feeds[] = {"x:0"}, *fetches[] = {"y"}, *absent[] = {"absent"}, *handle;
  TF_Tensor *value = int_scalar(4), *result;
  TF_Run(session, NULL, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL, s);
  EXPECT(TF_INVALID_ARGUMENT);
  show_devices(TF_DeprecatedSessionListDevices(session, s));
  add("Neg", "y", feed("x", TF_INT32), NONE);
  TF_Buffer* nodes = graph_def();
  TF_ExtendGraph(session, nodes->data, nodes->length, s);
  TF_DeleteBuffer(nodes);
  TF_Run(session, NULL, feeds, &value, 1, fetches, &result, 1, NULL, 0, NULL, s);
  CHECK_TENSOR(result, "int[] -4");
  TF_Run(session, NULL, feeds, &value, 1, absent, &result, 1, NULL, 0, NULL, s);
  SHOW_CODE();
  TF_Run(session, NULL, feeds, &value, 1, NULL, NULL, 0, absent, 1, NULL, s);
  SHOW_CODE();
  TF_PRunSetup(session, feeds, 1, fetches, 1, NULL, 0, &handle, s);
  TF_PRun(session, handle, feeds, &value, 1, fetches, &result, 1, NULL, 0, s);
  CHECK_TENSOR(result, "int[] -4");
  TF_DeletePRunHandle(handle);
  TF_Reset(options, NULL, 0, s);
  OK();
  TF_Run(session, NULL, feeds, &value, 1, fetches, &result, 1, NULL, 0, NULL, s);
  SHOW_CODE();
  TF_CloseDeprecatedSession(session, s);
  TF_DeleteDeprecatedSession(session, s);
  TF_DeleteSessionOptions(options);
  TF_DeleteTensor(value);
}

static int holds(TF_Buffer* buffer, const char* text) {
  size_t length = strlen(text), found = 0;
  for (size_t at = 0; at + length <= buffer->length; at++) found += !memcmp((const char*)buffer->data + at, text, length);
  TF_DeleteBuffer(buffer);
  return found > 0;
}

ON_GRAPH(c7_ops_and_kernels) {
  TF_Buffer* buffer = TF_NewBuffer();
  CHECK(holds(TF_GetAllOpList(), "Conv2DBackpropInput") && holds(TF_GetAllRegisteredKernels(s), "MatMul"));
  TF_GraphGetOpDef(g, "NoSuchOp", buffer, s);
  EXPECT(TF_NOT_FOUND);
  TF_GraphGetOpDef(g, "LogicalNot", buffer, s);
  show_message("OpDef", buffer);
  CHECK(holds(TF_GetRegisteredKernelsForOp("Add", s), "CPU"));
  show_message("KernelList", TF_GetRegisteredKernelsForOp("NoSuchOp", s));
  TF_Tensor* tensor = int_scalar(0);
  buffer = TF_NewBufferFromString("\x08\x03\x12\x04\x12\x02\x08\x02\x3a\x01\x09", 11);
  TF_TensorFromProto(buffer, tensor, s);
  CHECK_TENSOR(tensor, "int[2] 9 9");
  TF_DeleteBuffer(buffer);
}

static void hear(const char* message) {}

static void c8_api_defs_and_libraries(void) {
  const char ops[] = "\x0a\x11\x0a\x03One\x12\x05\x0a\x01x\x18\x01\x2a\x03old";
  const char* text = "op { graph_op_name: 'One' summary: 'new' in_arg { name: 'x' rename_to: 'y' }\n"
                     "description: <<END\nTwo \"lines\"\nof text.\nEND\n}";
  TF_Buffer* list = TF_NewBufferFromString(ops, sizeof ops - 1);
  for (int is_overridden = 0; is_overridden < 2; is_overridden++) {
    TF_ApiDefMap* map = TF_NewApiDefMap(list, s);
    if (is_overridden) TF_ApiDefMapPut(map, text, strlen(text), s);
    OK();
    show_message("ApiDef", TF_ApiDefMapGet(map, "One", 3, s));
    CHECK(!TF_ApiDefMapGet(map, "Two", 3, s));
    TF_ApiDefMapPut(map, text, strlen(text), s);
    EXPECT(TF_FAILED_PRECONDITION);
    TF_DeleteApiDefMap(map);
  }
  TF_DeleteBuffer(list);
  CHECK(!TF_LoadLibrary(data_path("absent.so"), s));
  EXPECT(TF_NOT_FOUND);
  TF_Library* library = TF_LoadLibrary(data_path("ops.so"), s);
  TF_Buffer added = TF_GetOpList(library);
  show_message("OpList", TF_NewBufferFromString(added.data, added.length));
  TF_DeleteLibraryHandle(library);
  g = TF_NewGraph();
  TF_Output x = feed("x", TF_FLOAT);
  CHECK(!TF_FinishOperation(start("FromALibrary", "y", x, NONE), s));
  EXPECT(TF_INVALID_ARGUMENT);
  TF_SetRequireShapeInferenceFns(g, false);
  add("FromALibrary", "y", x, NONE);
  TF_DeleteGraph(g);
  TF_RegisterLogListener(hear);
}

static void* join(void* server) {
  TF_Status* status = TF_NewStatus();
  TF_ServerJoin((TF_Server*)server, status);
  CHECK(TF_GetCode(status) == TF_OK);
  TF_DeleteStatus(status);
  return NULL;
}

ON_GRAPH(r13_a_server) {
  CHECK(!TF_NewServer("\xff", 1, s));
  EXPECT(TF_INVALID_ARGUMENT);
  if (!on_headrace()) return;  // The real one listens on every interface, and cannot stop.
  const char description[] = "\x0a\x16\x0a\x14\x0a\x01w\x12\x0f\x12\x0dlocalhost:123\x12\x01w\x2a\x04grpc";
  TF_Server* server = TF_NewServer(description, sizeof description - 1, s);
  TF_ServerStart(server, s);
  CHECK_TEXT(TF_ServerTarget(server), "grpc://localhost:123");
  pthread_t waiting;
  pthread_create(&waiting, NULL, join, server);
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetTarget(options, TF_ServerTarget(server));
  TF_Output one = constant("one", int_scalar(1));
  TF_Session* session = TF_NewSession(g, options, s);
  CHECK_TENSOR(fetch_in(session, one, NONE, NULL, NONE, NULL), "int[] 1");
  end_session(session);
  TF_ServerStop(server, s);
  pthread_join(waiting, NULL);
  TF_DeleteServer(server);
  CHECK(!TF_NewSession(g, options, s));
  EXPECT(TF_UNIMPLEMENTED);
  TF_DeleteSessionOptions(options);
}

int main(int count, char** arguments) {
  begin(count, arguments);
  RUN(s1_s2_a_run_follows_the_graph);
  RUN(s3_s4_bad_runs);
  RUN(s5_s10_devices);
  RUN(s6_closing_and_deleting);
  RUN(s7_s8_partial_runs);
  RUN(s9_a_saved_model_of_tf1);
  RUN(s9_a_saved_model_with_an_asset);
  RUN(targets_state_and_timeouts);
  RUN(s10_sessions_with_no_graph);
  RUN(c7_ops_and_kernels);
  RUN(c8_api_defs_and_libraries);
  RUN(r13_a_server);
  return end();
}
