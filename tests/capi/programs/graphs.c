// Behaviours G and A: building graphs, and attributes.
#include "graph_helpers.h"

static const int64_t TWO[] = {2}, THREE[] = {3};

ON_GRAPH(g1_g2_g3_a_node_reports_itself) {
  TF_Output x = feed("feed", TF_INT32), three = constant("three", int_scalar(3));
  TF_Operation* sum = add_n("sum", x, three).oper;
  CHECK_TEXT(TF_OperationName(sum), "sum");
  CHECK_TEXT(TF_OperationOpType(sum), "AddN");
  CHECK_TEXT(TF_OperationDevice(sum), "");
  CHECK(TF_OperationNumInputs(sum) == 2 && TF_OperationNumOutputs(sum) == 1);
  CHECK(TF_OperationInputType(in(sum, 1)) == TF_INT32 && TF_OperationOutputType(out(sum, 0)) == TF_INT32);
  TF_Output inputs[2];
  TF_OperationAllInputs(sum, inputs, 2);
  CHECK(same(inputs[0], x) && same(inputs[1], three) && same(TF_OperationInput(in(sum, 1)), three));
  CHECK(TF_OperationInputListLength(sum, "inputs", s) == 2 && TF_OperationOutputListLength(sum, "sum", s) == 1);
  CHECK(TF_OperationInputListLength(sum, "sum", s) == -1);
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(TF_OperationOutputListLength(sum, "bogus", s) == -1);
  EXPECT(TF_INVALID_ARGUMENT);
  show_node(sum);
  TF_OperationDescription* description = TF_NewOperationLocked(g, "VariableV2", "variable");
  TF_SetAttrType(description, "dtype", TF_INT32);
  TF_SetAttrShape(description, "shape", NULL, 0);
  TF_SetDevice(description, "/cpu:0");
  TF_Output variable = out(TF_FinishOperationLocked(description, s), 0);
  TF_Operation* assign = add("Assign", "assign", variable, three).oper;
  SHOW(TF_OperationOutputType(variable));
  SHOW(TF_OperationInputType(in(assign, 0)));
  SHOW(TF_OperationInputType(in(add("Neg", "read", variable, NONE).oper, 0)));
  SHOW_TEXT(TF_OperationDevice(variable.oper));
  show_node(assign);
}

ON_GRAPH(g4_g5_consumers_controls_and_lookup) {
  TF_Output x = feed("x", TF_INT32);
  TF_Input consumers[4];
  TF_Operation* found[2];
  CHECK(!TF_OperationOutputNumConsumers(x) && !TF_OperationNumControlOutputs(x.oper));
  TF_Output twice = add("Add", "twice", x, x);
  CHECK(TF_OperationOutputNumConsumers(x) == 2 && TF_OperationOutputConsumers(x, consumers, 4) == 2);
  CHECK(consumers[0].oper == twice.oper && consumers[0].index + consumers[1].index == 1);
  SHOW(TF_OperationOutputConsumers(x, consumers, 1));
  TF_OperationDescription* description = start("NoOp", "wait", NONE, NONE);
  TF_AddControlInput(description, twice.oper);
  TF_Operation* wait = finish(description).oper;
  CHECK(TF_OperationNumControlInputs(wait) == 1 && TF_OperationNumControlOutputs(twice.oper) == 1);
  CHECK(TF_OperationGetControlInputs(wait, found, 2) == 1 && found[0] == twice.oper);
  CHECK(TF_OperationGetControlOutputs(twice.oper, found, 2) == 1 && found[0] == wait);
  CHECK(named("twice") == twice.oper && !named("absent") && count_nodes() == 3);
}

ON_GRAPH(g6_the_export) {
  add("Neg", "negated", feed("x", TF_FLOAT), NONE);
  constant("scalar", int_scalar(3));
  TF_Buffer *buffer = graph_def(), *versions = TF_NewBuffer();
  TF_GraphToGraphDef(g, buffer, s);
  EXPECT(TF_INVALID_ARGUMENT);
  show_message("GraphDef", buffer);
  TF_GraphVersions(g, versions, s);
  show_message("VersionDef", versions);
}

static void refused(TF_OperationDescription* description, int line) {
  int before = count_nodes();
  check(!TF_FinishOperation(description, s) && count_nodes() == before, "no node", line);
  check_code(TF_INVALID_ARGUMENT, "", line);
}
#define REFUSED(description) refused(description, __LINE__)

ON_GRAPH(g7_g12_g13_what_cannot_be_finished) {
  TF_Output x = feed("x", TF_INT32), real = feed("real", TF_FLOAT), text = feed("text", TF_STRING);
  const TF_Output unequal[] = {shaped_feed("a", TF_FLOAT, TWO, 1), shaped_feed("b", TF_FLOAT, THREE, 1)};
  REFUSED(start("Neg", "x", x, NONE));
  REFUSED(start("NoSuchOp", "y", NONE, NONE));
  REFUSED(start("Placeholder", "y", NONE, NONE));
  REFUSED(start("Add", "y", x, NONE));
  REFUSED(start("Neg", "y", x, x));
  REFUSED(start("Add", "y", x, real));
  REFUSED(start("Neg", "y", text, NONE));
  REFUSED(start("AddN", "y", x, NONE));
  REFUSED(start("Neg", "y", out(x.oper, 1), NONE));
  TF_OperationDescription* description = start("AddN", "y", NONE, NONE);
  TF_AddInputList(description, unequal, 2);
  REFUSED(description);
  description = start("MatMul", "y", real, real);
  TF_SetAttrInt(description, "transpose_a", 1);
  REFUSED(description);
  description = start("Neg", "y", x, NONE);
  TF_SetAttrType(description, "T", TF_FLOAT);
  REFUSED(description);
  description = start("Placeholder", "y", NONE, NONE);
  TF_SetAttrType(description, "dtype", (TF_DataType)0);
  REFUSED(description);
  description = start("NoOp", "twice", NONE, NONE);
  TF_SetAttrInt(description, "_a", 1);
  TF_SetAttrInt(description, "_a", 2);
  TF_FinishOperation(description, s);
  SHOW_CODE();
  if (on_headrace()) {
    REFUSED(start("Neg", "a space", x, NONE));
    description = start("Neg", "y", NONE, NONE);
    TF_AddInput(description, NONE);
    REFUSED(description);
    TF_Graph* first = g;
    g = TF_NewGraph();
    REFUSED(start("Neg", "y", x, NONE));
    TF_DeleteGraph(first);
    CHECK(!*TF_OperationName(x.oper) && !TF_FinishOperation(description, s));
    EXPECT_NAMING(TF_INVALID_ARGUMENT, "deleted");
  }
}

ON_GRAPH(g8_g9_shapes) {
  const int64_t partly[] = {2, -1}, whole[] = {2, 3}, open[] = {-1, -1}, wrong[] = {2, 5};
  int64_t dims[2] = {7, 7};
  TF_Output x = feed("x", TF_INT32);
  CHECK(TF_GraphGetTensorNumDims(g, x, s) == -1);
  TF_GraphGetTensorShape(g, x, dims, -1, s);
  CHECK(TF_GraphGetTensorNumDims(g, constant("scalar", int_scalar(3)), s) == 0);
  TF_GraphSetTensorShape(g, x, partly, 2, s);
  TF_GraphGetTensorShape(g, x, dims, 2, s);
  CHECK(dims[0] == 2 && dims[1] == -1);
  TF_GraphSetTensorShape(g, x, whole, 2, s);
  TF_GraphSetTensorShape(g, x, NULL, -1, s);
  TF_GraphSetTensorShape(g, x, open, 2, s);
  OK();
  TF_GraphSetTensorShape(g, x, wrong, 2, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_GraphGetTensorShape(g, x, dims, 1, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_GraphGetTensorShape(g, add("Neg", "y", x, NONE), dims, 2, s);
  CHECK(dims[0] == 2 && dims[1] == 3);
  TF_Tensor* value = NULL;
  CHECK(!TF_TryEvaluateConstant(g, x, &value, s));
  CHECK(TF_TryEvaluateConstant(g, add("Shape", "shape", x, NONE), &value, s));
  CHECK_TENSOR(value, "int[2] 2 3");
  TF_Output m = constant("m", matrix(1, 2, 3, 4));
  CHECK(TF_TryEvaluateConstant(g, add("MatMul", "product", m, m), &value, s));
  CHECK_TENSOR(value, "float[2,2] 7 10 15 22");
}

ON_GRAPH(g10_colocation) {
  const char* groups[] = {"loc:@z", "loc:@a"};
  const size_t lengths[] = {6, 6};
  TF_Operation *b = feed("b", TF_INT32).oper, *a = feed("a", TF_INT32).oper;
  for (int choice = 0; choice < 4; choice++) {
    const char name[] = {(char)('p' + choice), 0};
    TF_OperationDescription* description = start("NoOp", name, NONE, NONE);
    TF_ColocateWith(description, b);
    if (choice == 1) TF_SetAttrStringList(description, "_class", (const void* const*)groups, lengths, 2);
    if (choice == 2) TF_SetAttrStringList(description, "_class", NULL, NULL, 0);
    if (choice == 3) TF_SetAttrValueProto(description, "_class", "\x0a\x08\x12\x06loc:@q", 10, s);
    if (choice != 2) TF_ColocateWith(description, a);
    show_node(finish(description).oper);
  }
}

static void show_metadata(TF_Operation* node, const char* name) {
  TF_AttrMetadata found = TF_OperationGetAttrMetadata(node, name, s);
  OK();
  printf("%s: %d %d %d %d\n", name, found.is_list, (int)found.list_size, found.type, (int)found.total_size);
  TF_Buffer* buffer = TF_NewBuffer();
  TF_OperationGetAttrValueProto(node, name, buffer, s);
  show_message("AttrValue", buffer);
}

static void show_all_metadata(TF_Operation* node) {
  char names[24][24] = {{0}};
  int count = TF_OperationGetNumAttrs(node);
  for (int index = 0; index < count; index++) {
    TF_OperationGetAttrName(node, index, names[index], s);
    CHECK(TF_OperationGetAttrNameLength(node, index) == (int)strlen(names[index]));
  }
  CHECK(TF_OperationGetAttrNameLength(node, count) == -1);
  TF_OperationGetAttrName(node, count, names[count], s);
  EXPECT(TF_OUT_OF_RANGE);
  qsort(names, count, sizeof *names, by_text);
  for (int index = 0; index < count; index++) show_metadata(node, names[index]);
}

ON_GRAPH(a1_a2_a4_a5_a6_a7_single_values) {
  const int64_t partly[] = {17, -1};
  const char shape_proto[] = "\x12\x02\x08\x03";
  char text[8] = "a\0b";
  TF_Tensor* tensor = matrix(1, 2, 3, 4);
  TF_OperationDescription* description = start("NoOp", "node", NONE, NONE);
  TF_SetAttrString(description, "_string", text, 3);
  TF_SetAttrInt(description, "_int", -(1LL << 40));
  TF_SetAttrFloat(description, "_float", 2.5f);
  TF_SetAttrBool(description, "_bool", 7);
  TF_SetAttrType(description, "_type", TF_COMPLEX128);
  TF_SetAttrShape(description, "_shape", partly, 2);
  TF_SetAttrShape(description, "_unknown", NULL, -1);
  TF_SetAttrTensorShapeProto(description, "_proto", shape_proto, 4, s);
  TF_SetAttrTensor(description, "_tensor", tensor, s);
  TF_SetAttrFuncName(description, "_function", "f", 1);
  TF_SetAttrPlaceholder(description, "_open", "v");
  TF_SetAttrValueProto(description, "_bad", "\xff", 1, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_SetAttrTensorShapeProto(description, "_bad", "\xff", 1, s);
  EXPECT(TF_INVALID_ARGUMENT);
  memset(text, 'x', 7);
  TF_DeleteTensor(tensor);
  TF_Operation* node = finish(description).oper;
  show_all_metadata(node);
  int64_t number, dims[2] = {5, 5};
  float real;
  unsigned char flag;
  TF_DataType type;
  TF_Buffer* buffer = TF_NewBuffer();
  TF_OperationGetAttrString(node, "_string", text, 8, s);
  TF_OperationGetAttrInt(node, "_int", &number, s);
  TF_OperationGetAttrFloat(node, "_float", &real, s);
  TF_OperationGetAttrBool(node, "_bool", &flag, s);
  TF_OperationGetAttrType(node, "_type", &type, s);
  CHECK(!memcmp(text, "a\0bx", 4) && number == -(1LL << 40) && real == 2.5f && flag == 1 && type == TF_COMPLEX128);
  TF_OperationGetAttrShape(node, "_unknown", dims, 2, s);
  CHECK(dims[0] == 5 && TF_GetCode(s) == TF_OK);
  TF_OperationGetAttrShape(node, "_shape", dims, 2, s);
  CHECK(dims[0] == 17 && dims[1] == -1);
  TF_OperationGetAttrTensorShapeProto(node, "_proto", buffer, s);
  CHECK(buffer->length == 4 && !memcmp(buffer->data, shape_proto, 4));
  TF_DeleteBuffer(buffer);
  TF_OperationGetAttrTensor(node, "_tensor", &tensor, s);
  CHECK_TENSOR(tensor, "float[2,2] 1 2 3 4");
  TF_OperationGetAttrInt(node, "_absent", &number, s);
  SHOW_CODE();
  TF_OperationGetAttrString(node, "_absent", text, 8, s);
  EXPECT_NAMING(TF_INVALID_ARGUMENT, "_absent");
  TF_OperationGetAttrMetadata(node, "_absent", s);
  EXPECT_NAMING(TF_INVALID_ARGUMENT, "node");
  TF_OperationGetAttrShape(node, "_absent", dims, 2, s);
  SHOW_CODE();
  TF_OperationGetAttrTensor(node, "_absent", &tensor, s);
  SHOW_CODE();
  TF_OperationGetAttrIntList(node, "_absent", &number, 1, s);
  SHOW_CODE();
  TF_OperationGetAttrTensorList(node, "_absent", &tensor, 1, s);
  SHOW_CODE();
  TF_OperationGetAttrInt(node, "_float", &number, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_OperationGetAttrString(node, "_int", text, 8, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_OperationGetAttrIntList(node, "_int", &number, 1, s);
  EXPECT(TF_INVALID_ARGUMENT);
}

ON_GRAPH(a1_a2_a3_lists) {
  const char *texts[] = {"bugs", "", "duck"}, *protos[] = {"\x12\x02\x08\x03", "\x18\x01"};
  const size_t lengths[] = {4, 0, 4}, proto_lengths[] = {4, 2};
  const int64_t numbers[] = {1, -2, 3}, *shapes[] = {numbers, NULL, TWO};
  const int ranks[] = {1, -1, 1};
  const float reals[] = {0.5f, -0.0f};
  const unsigned char flags[] = {0, 9};
  const TF_DataType types[] = {TF_FLOAT, TF_STRING};
  TF_Tensor* tensors[] = {int_scalar(1), matrix(1, 2, 3, 4)};
  TF_OperationDescription* description = start("NoOp", "node", NONE, NONE);
  TF_SetAttrStringList(description, "_strings", (const void* const*)texts, lengths, 3);
  TF_SetAttrIntList(description, "_ints", numbers, 3);
  TF_SetAttrFloatList(description, "_floats", reals, 2);
  TF_SetAttrBoolList(description, "_bools", flags, 2);
  TF_SetAttrTypeList(description, "_types", types, 2);
  TF_SetAttrShapeList(description, "_shapes", shapes, ranks, 3);
  TF_SetAttrTensorShapeProtoList(description, "_protos", (const void* const*)protos, proto_lengths, 2, s);
  TF_SetAttrTensorList(description, "_tensors", tensors, 2, s);
  TF_DeleteTensor(tensors[0]), TF_DeleteTensor(tensors[1]);
  TF_Operation* node = finish(description).oper;
  show_all_metadata(node);
  void* starts[3];
  size_t sizes[3];
  char storage[8];
  int64_t found[3] = {0}, *dims[3];
  int found_ranks[3];
  float found_reals[2];
  unsigned char found_flags[2];
  TF_DataType found_types[2];
  TF_Buffer* buffers[2];
  TF_OperationGetAttrStringList(node, "_strings", starts, sizes, 3, storage, 7, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_OperationGetAttrStringList(node, "_strings", starts, sizes, 3, storage, 8, s);
  CHECK(sizes[1] == 0 && sizes[2] == 4 && !memcmp(starts[2], "duck", 4));
  TF_OperationGetAttrIntList(node, "_ints", found, 2, s);
  TF_OperationGetAttrFloatList(node, "_floats", found_reals, 2, s);
  TF_OperationGetAttrBoolList(node, "_bools", found_flags, 2, s);
  TF_OperationGetAttrTypeList(node, "_types", found_types, 2, s);
  CHECK(found[1] == -2 && !found[2] && found_reals[0] == 0.5f && found_flags[1] == 1 && found_types[1] == TF_STRING);
  TF_OperationGetAttrShapeList(node, "_shapes", dims, found_ranks, 3, found, 2, s);
  CHECK(found_ranks[1] == -1 && found_ranks[2] == 1 && dims[2][0] == 2);
  TF_OperationGetAttrTensorShapeProtoList(node, "_protos", buffers, 2, s);
  show_message("TensorShapeProto", buffers[0]), show_message("TensorShapeProto", buffers[1]);
  TF_OperationGetAttrTensorList(node, "_tensors", tensors, 2, s);
  CHECK_TENSOR(tensors[0], "int[] 1");
  CHECK_TENSOR(tensors[1], "float[2,2] 1 2 3 4");
  description = start("Squeeze", "squeezed", feed("x", TF_FLOAT), NONE);
  TF_SetAttrIntList(description, "squeeze_dims", NULL, 0);
  show_metadata(finish(description).oper, "squeeze_dims");
}

ON_GRAPH(c4_string_tensors_go_through_a_graph) {
  const int64_t shapes[][2] = {{1, 4}, {4, 1}, {2, 2}, {0, 3}};
  char longest[1000];
  memset(longest, 'x', sizeof longest);
  const char* texts[] = {"the", "", "a\0b", longest};
  const size_t lengths[] = {3, 0, 3, 1000};
  TF_Output x = feed("x", TF_STRING), y = add("Identity", "y", x, NONE);
  for (int choice = 0; choice < COUNT(shapes); choice++) {
    int count = choice < 3 ? 4 : 0;
    TF_Tensor* tensor = TF_AllocateTensor(TF_STRING, shapes[choice], 2, count * sizeof(TF_TString));
    TF_TString* elements = (TF_TString*)TF_TensorData(tensor);  // They end with the tensor.
    for (int index = 0; index < count; index++) {
      TF_StringInit(elements + index);
      (choice ? TF_StringCopy : TF_StringAssignView)(elements + index, texts[index], lengths[index]);
    }
    const char name[] = {(char)('a' + choice), 0};
    TF_OperationDescription* description = start("NoOp", name, NONE, NONE);
    TF_SetAttrTensor(description, "_value", tensor, s);
    SHOW_TENSOR(fetch_fed(y, x, tensor, NONE, NULL));
    TF_OperationGetAttrTensor(finish(description).oper, "_value", &tensor, s);
    SHOW_TENSOR(tensor);
  }
}

ON_GRAPH(nodes_can_be_changed) {
  TF_Output m = constant("m", matrix(1, 2, 3, 4)), ones = constant("ones", matrix(1, 1, 0, 1));
  TF_Output product = add("MatMul", "product", m, m);
  TF_Buffer *yes = TF_NewBufferFromString("\x28\x01", 2), *full = TF_NewBufferFromString("\x08\x03", 2);
  TF_UpdateEdge(g, ones, in(product.oper, 1), s);
  CHECK(TF_OperationOutputNumConsumers(m) == 1);
  CHECK_TENSOR(fetch(product), "float[2,2] 1 3 3 7");
  TF_UpdateEdge(g, constant("scalar", float_scalar(1)), in(product.oper, 1), s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_SetAttr(g, product.oper, "transpose_a", yes, s);
  TF_SetAttr(g, product.oper, "_gone", yes, s);
  TF_ClearAttr(g, product.oper, "_gone", s);
  CHECK_TENSOR(fetch(product), "float[2,2] 1 4 2 6");
  TF_AddOperationControlInput(g, product.oper, feed("unfed", TF_INT32).oper);
  CHECK(TF_OperationNumControlInputs(product.oper) == 1);
  TF_RemoveAllControlInputs(g, product.oper);
  TF_SetRequestedDevice(g, product.oper, "/device:CPU:0");
  TF_SetFullType(g, product.oper, full);
  TF_Buffer* written = TF_NewBuffer();
  TF_OperationToNodeDef(product.oper, written, s);
  CHECK(!memcmp((const char*)written->data + written->length - 4, "\x3a\x02\x08\x03", 4));
  TF_DeleteBuffer(written);
  CHECK(!TF_OperationNumControlInputs(product.oper) && TF_OperationGetNumAttrs(product.oper) == 5);
  CHECK_TEXT(TF_OperationDevice(product.oper), "/device:CPU:0");
  TF_AddWhileInputHack(g, m, product.oper, s);
  SHOW_CODE();
  TF_DeleteBuffer(yes), TF_DeleteBuffer(full);
}

ON_GRAPH(handles_tell_what_they_hold) {
  TF_OperationDescription* description = start("VarHandleOp", "variable", NONE, NONE);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrShape(description, "shape", THREE, 1);
  TF_Output variable = finish(description), given = feed("given", TF_RESOURCE);
  TF_Buffer* data = TF_GetHandleShapeAndType(g, variable);
  CHECK(!TF_GetHandleShapeAndType(g, given));
  TF_SetHandleShapeAndType(g, given, data->data, data->length, s);
  show_message("HandleData", data);
  show_message("HandleData", TF_GetHandleShapeAndType(g, given));
  description = start("ReadVariableOp", "read", given, NONE);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  CHECK(TF_GraphGetTensorNumDims(g, finish(description), s) == 1);
}

int main(int count, char** arguments) {
  begin(count, arguments);
  RUN(g1_g2_g3_a_node_reports_itself);
  RUN(g4_g5_consumers_controls_and_lookup);
  RUN(g6_the_export);
  RUN(g7_g12_g13_what_cannot_be_finished);
  RUN(g8_g9_shapes);
  RUN(g10_colocation);
  RUN(a1_a2_a4_a5_a6_a7_single_values);
  RUN(a1_a2_a3_lists);
  RUN(c4_string_tensors_go_through_a_graph);
  RUN(nodes_can_be_changed);
  RUN(handles_tell_what_they_hold);
  return end();
}
