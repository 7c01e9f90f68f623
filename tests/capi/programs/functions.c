// Behaviours I and F: importing a GraphDef, and graphs as functions.
#include "graph_helpers.h"

// The list that holds just this output's node.
#define ONLY(output) ((const TF_Operation* const*)&(output).oper)

static TF_ImportGraphDefOptions* options;

static void new_options(const char* prefix) {
  TF_DeleteImportGraphDefOptions(options);
  options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, prefix);
}

// It leaves `g` empty.
static TF_Buffer* small_graph(void) {
  feed("feed", TF_INT32);
  add("Neg", "neg", constant("scalar", int_scalar(3)), NONE);
  TF_Buffer* buffer = graph_def();
  TF_DeleteGraph(g);
  g = TF_NewGraph();
  return buffer;
}

ON_GRAPH(i1_i2_i3_i4_i5_prefixes_mappings_and_results) {
  TF_Buffer* source = small_graph();
  new_options("first");
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/device:CPU:0");
  TF_GraphImportGraphDef(g, source, options, s);
  CHECK_TEXT(TF_OperationDevice(named("first/neg")), "/device:CPU:0");
  TF_Output seven = constant("seven", int_scalar(7)), *outputs, returned[1];
  new_options("second/");
  TF_ImportGraphDefOptionsAddInputMapping(options, "scalar", 0, seven);
  TF_ImportGraphDefOptionsAddInputMapping(options, "fake", 2, seven);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "neg", 0);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "scalar", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "scalar");
  CHECK(TF_ImportGraphDefOptionsNumReturnOutputs(options) == 2);
  CHECK(TF_ImportGraphDefOptionsNumReturnOperations(options) == 1);
  TF_ImportGraphDefResults* results = TF_GraphImportGraphDefWithResults(g, source, options, s);
  TF_Operation** nodes;
  const char** names;
  int count, *indices;
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  CHECK(count == 2 && same(outputs[1], seven));
  CHECK_TENSOR(fetch(outputs[0]), "int[] -7");
  TF_ImportGraphDefResultsReturnOperations(results, &count, &nodes);
  CHECK(count == 1 && nodes[0] == named("second/scalar"));
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indices);
  CHECK(count == 1 && !strcmp(names[0], "fake") && indices[0] == 2);
  TF_DeleteImportGraphDefResults(results);
  new_options("third");
  TF_ImportGraphDefOptionsAddControlDependency(options, seven.oper);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "neg", 0);
  TF_GraphImportGraphDefWithReturnOutputs(g, source, options, returned, 0, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_GraphImportGraphDefWithReturnOutputs(g, source, options, returned, 1, s);
  CHECK(returned[0].oper == named("third/neg"));
  new_options("fourth");
  TF_ImportGraphDefOptionsAddReturnOutput(options, "absent", 0);
  CHECK(!TF_GraphImportGraphDefWithResults(g, source, options, s));
  EXPECT(TF_INVALID_ARGUMENT);
  TF_DeleteBuffer(source);
  new_options("fifth");
  TF_ImportGraphDefOptionsRemapControlDependency(options, "a", seven.oper);
  TF_GraphImportGraphDef(g, source = read_data("waiting"), options, s);
  show_edges();
  if (on_headrace()) {  // The real library wants a C++ object here.
    CHECK(!TF_GraphImportGraphDefWithResultsNoSerialization(g, source, options, s));
    EXPECT(TF_UNIMPLEMENTED);
  }
  TF_DeleteBuffer(source);
}

ON_GRAPH(i6_i7_i8_clashes_and_bad_graphs) {
  TF_Buffer* source = small_graph();
  new_options("");
  TF_GraphImportGraphDef(g, source, options, s);
  TF_GraphImportGraphDef(g, source, options, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  TF_GraphImportGraphDef(g, source, options, s);
  new_options("neg");
  TF_GraphImportGraphDef(g, source, options, s);
  OK();
  if (on_headrace()) {  // The real library adds a second node of each name.
    TF_GraphImportGraphDef(g, source, options, s);
    EXPECT(TF_INVALID_ARGUMENT);
  }
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_GraphImportGraphDef(g, source, options, s);
  OK();
  TF_DeleteBuffer(source);
  new_options("bad");
  const char* files[] = {"dangling", "cycle", "illegal", "later", "unknown"};
  for (int index = 0; index <= COUNT(files); index++) {
    source = index < COUNT(files) ? read_data(files[index]) : TF_NewBufferFromString("\xff", 1);
    TF_GraphImportGraphDef(g, source, options, s);
    EXPECT(index == 4 ? TF_NOT_FOUND : TF_INVALID_ARGUMENT);
    TF_DeleteBuffer(source);
  }
  show_edges();
}

static TF_Function* function_of(const char* name, int count, const TF_Output* inputs, int results,
                                const TF_Output* outputs) {
  return TF_GraphToFunction(g, name, 0, -1, NULL, count, inputs, results, outputs, NULL, NULL, NULL, s);
}

static void show_function(TF_Function* function) {
  TF_Buffer* buffer = TF_NewBuffer();
  OK();
  TF_FunctionToFunctionDef(function, buffer, s);
  show_message("FunctionDef", buffer);
}

// The function's output of this index, on one or two numbers. It deletes the function.
static TF_Tensor* call(TF_Function* function, int index, TF_Tensor* first, TF_Tensor* second) {
  TF_Graph* before = g;
  show_function(function);
  g = TF_NewGraph();
  TF_GraphCopyFunction(g, function, NULL, s);
  TF_Output x = first ? constant("x", first) : NONE, y = second ? constant("y", second) : NONE;
  TF_Output called = add(TF_FunctionName(function), "call", x, y);
  TF_DeleteFunction(function);
  TF_Tensor* result = fetch(out(called.oper, index));
  TF_DeleteGraph(g);
  g = before;
  return result;
}

ON_GRAPH(f1_f2_f3_f4_f5_bodies_and_names) {
  TF_Output x = feed("feed", TF_INT32), y = feed("Other/Y", TF_INT32);
  const TF_Output both[] = {x, y}, swapped[] = {y, x};
  CHECK_TENSOR(call(function_of("swap", 2, both, 2, swapped), 0, int_scalar(1), int_scalar(2)), "int[] 2");
  TF_Output sum = add("Add", "add", x, y);
  const TF_Output twice[] = {sum, sum};
  CHECK_TENSOR(call(function_of("twice", 2, both, 2, twice), 1, int_scalar(1), int_scalar(2)), "int[] 3");
  const char* names[] = {"feed", "second"};
  TF_Function* function = TF_GraphToFunction(g, "named", 0, 1, ONLY(sum), 2, both, 2, twice, names, NULL, "Adds.", s);
  CHECK_TENSOR(call(function, 0, int_scalar(1), int_scalar(2)), "int[] 3");
  TF_Output zero = constant("zero", int_scalar(0));
  function = TF_GraphToFunction(g, "nothing", 0, 1, ONLY(zero), 0, NULL, 1, &zero, NULL, NULL, NULL, s);
  CHECK_TENSOR(call(function, 0, NULL, NULL), "int[] 0");
  TF_OperationDescription* description = start("Split", "split3", zero, x);
  TF_SetAttrInt(description, "num_split", 3);
  TF_Operation* split = finish(description).oper;
  const TF_Output parts[] = {out(split, 0), out(split, 2)};
  TF_Output ends = add("Sub", "ends", parts[0], parts[1]);
  function = TF_GraphToFunction(g, "inner", 0, 1, ONLY(ends), 2, parts, 1, &ends, NULL, NULL, NULL, s);
  CHECK_TENSOR(call(function, 0, int_scalar(5), int_scalar(2)), "int[] 3");
  const TF_Operation* body[] = {zero.oper, split};
  const int32_t values[] = {4, 5, 6};
  const int64_t three[] = {3};
  function = TF_GraphToFunction(g, "part", 0, 2, body, 1, &x, 1, parts + 1, NULL, NULL, NULL, s);
  CHECK_TENSOR(call(function, 0, tensor_of(TF_INT32, three, 1, values), NULL), "int[1] 6");
}

ON_GRAPH(f6_f7_f8_controls_and_mistakes) {
  TF_Output x = feed("x", TF_INT32), five = constant("five", int_scalar(5));
  TF_OperationDescription* description = start("Neg", "neg", x, NONE);
  TF_AddControlInput(description, five.oper);
  TF_Output y = finish(description), beyond = out(x.oper, 2);
  const char *names[] = {"same", "same"}, *control_name = "effect";
  const TF_Output twice[] = {x, x};
  TF_Function* function = TF_GraphToFunctionWithControlOutputs(g, "f", 0, -1, NULL, 1, &x, 1, &y, NULL, 1, ONLY(five),
                                                               &control_name, NULL, NULL, s);
  CHECK_TENSOR(call(function, 0, int_scalar(2), NULL), "int[] -2");
  CHECK(!TF_GraphToFunction(g, "f", 0, 1, ONLY(y), 1, &x, 1, &y, NULL, NULL, NULL, s));
  EXPECT_NAMING(TF_INVALID_ARGUMENT, "five");
  CHECK(!function_of("f", 2, twice, 1, &y));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!TF_GraphToFunction(g, "f", 0, -1, NULL, 1, &x, 2, twice, names, NULL, NULL, s));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!function_of("f", 1, &NONE, 1, &y));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!TF_GraphToFunction(g, "f", 0, 0, NULL, 1, &x, 1, &y, NULL, NULL, NULL, s));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!function_of("mine", 1, &beyond, 1, &y));
  EXPECT_NAMING(TF_OUT_OF_RANGE, "mine");
  CHECK(!function_of("mine", 1, &x, 1, &beyond));
  EXPECT_NAMING(TF_OUT_OF_RANGE, "output 0");
}

ON_GRAPH(f10_f13_hashes_attributes_and_bytes) {
  TF_Output x = feed("feed", TF_INT32), y = add("Neg", "neg", x, NONE);
  TF_Function* function =
      TF_GraphToFunction(g, "func_name_base", 1, -1, NULL, 1, &x, 1, &y, NULL, NULL, "Return something", s);
  CHECK_TEXT(TF_FunctionName(function), "func_name_base_qaJ8jA8UmGY");
  TF_Buffer *buffer = TF_NewBuffer(), *value = TF_NewBuffer();
  TF_FunctionSetAttrValueProto(function, "mark", "\x18\x07", 2, s);
  TF_FunctionToFunctionDef(function, buffer, s);
  TF_DeleteFunction(function);
  function = TF_FunctionImportFunctionDef(buffer->data, buffer->length, s);
  TF_FunctionGetAttrValueProto(function, "absent", value, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_FunctionGetAttrValueProto(function, "mark", value, s);
  show_message("AttrValue", value);
  TF_FunctionSetAttrValueProto(function, "mark", "\xff", 1, s);
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK_TENSOR(call(function, 0, int_scalar(3), NULL), "int[] -3");
  CHECK(!TF_FunctionImportFunctionDef("\xff", 1, s));
  EXPECT(TF_INVALID_ARGUMENT);
  TF_DeleteBuffer(buffer);
  y = add("Mul", "product", y, constant("two", int_scalar(2)));
  function = TF_GraphToFunction(g, "f", 1, -1, NULL, 1, &x, 1, &y, NULL, NULL, NULL, s);
  SHOW_TEXT(TF_FunctionName(function));
  TF_DeleteFunction(function);
}

ON_GRAPH(f11_f12_state_and_open_attributes) {
  TF_OperationDescription* description = start("Placeholder", "shape", NONE, NONE);
  TF_SetAttrType(description, "dtype", TF_INT32);
  TF_SetAttrString(description, "_label", "mine", 4);
  TF_Output shape = finish(description);
  description = start("RandomUniform", "random", shape, NONE);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_Output random = finish(description);
  TF_Function* function = function_of("draw", 1, &shape, 1, &random);
  TF_GraphCopyFunction(g, function, NULL, s);
  show_function(function);
  TF_DeleteFunction(function);
  TF_Buffer* buffer = TF_NewBuffer();
  TF_GraphGetOpDef(g, "draw", buffer, s);
  show_message("OpDef", buffer);
  description = start("RandomUniform", "seeded", shape, NONE);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrPlaceholder(description, "seed", "v");
  random = finish(description);
  show_function(function = TF_GraphToFunction(g, "open", 0, 1, ONLY(random), 1, &shape, 1, &random, NULL, NULL, NULL, s));
  TF_DeleteFunction(function);
}

ON_GRAPH(f14_f15_f16_f17_libraries) {
  TF_Output x = feed("x", TF_INT32), y = add("Neg", "neg", x, NONE);
  TF_Function *negate = function_of("negate", 1, &x, 1, &y), *keep = function_of("keep", 1, &x, 1, &x);
  TF_Function *other = function_of("negate", 1, &x, 1, &x), *as_op = function_of("Neg", 1, &x, 1, &y), *copies[3];
  TF_GraphCopyFunction(g, negate, NULL, s);
  TF_GraphCopyFunction(g, negate, NULL, s);
  CHECK(TF_GraphNumFunctions(g) == 1);
  TF_GraphCopyFunction(g, NULL, NULL, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_GraphCopyFunction(g, other, NULL, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_GraphCopyFunction(g, as_op, NULL, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_GraphCopyFunction(g, negate, keep, s);
  TF_GraphCopyFunction(g, negate, NULL, s);
  OK();
  TF_GraphCopyFunction(g, negate, negate, s);
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(TF_GraphGetFunctions(g, copies, 1, s) == 1 && TF_GraphGetFunctions(g, copies + 1, 2, s) == 2);
  CHECK(strcmp(TF_FunctionName(copies[1]), TF_FunctionName(copies[2])));
  TF_Function* all[] = {negate, keep, other, as_op, copies[0], copies[1], copies[2]};
  for (int index = 0; index < COUNT(all); index++) TF_DeleteFunction(all[index]);
  const unsigned char yes = 1;
  const TF_DataType type = TF_INT32;
  TF_OperationDescription* description = start("StatelessIf", "if", constant("yes", tensor_of(TF_BOOL, NULL, 0, &yes)), NONE);
  TF_AddInputList(description, &x, 1);
  TF_SetAttrTypeList(description, "Tout", &type, 1);
  TF_SetAttrFuncName(description, "then_branch", "negate", 6);
  TF_SetAttrFuncName(description, "else_branch", "keep", 4);
  CHECK_TENSOR(fetch_fed(finish(description), x, int_scalar(17), NONE, NULL), "int[] -17");
}

int main(int count, char** arguments) {
  begin(count, arguments);
  RUN(i1_i2_i3_i4_i5_prefixes_mappings_and_results);
  RUN(i6_i7_i8_clashes_and_bad_graphs);
  RUN(f1_f2_f3_f4_f5_bodies_and_names);
  RUN(f6_f7_f8_controls_and_mistakes);
  RUN(f10_f13_hashes_attributes_and_bytes);
  RUN(f11_f12_state_and_open_attributes);
  RUN(f14_f15_f16_f17_libraries);
  TF_DeleteImportGraphDefOptions(options);
  return end();
}
