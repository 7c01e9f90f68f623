// Behaviours E, and those of X that a context's own executor shows.
#include "eager_helpers.h"
#include "graph_helpers.h"

static TFE_Context* context;
static TFE_TensorHandle* m;

// A case that runs in a synchronous context, and then in an asynchronous one.
#define IN_CONTEXTS(name)                                                      \
  static void name##_in(int is_asynchronous);                                  \
  static void name(void) {                                                     \
    for (int is_asynchronous = 0; is_asynchronous < 2; is_asynchronous++) {    \
      context = new_context(is_asynchronous);                                  \
      m = handle_of(matrix(1, 2, 3, 4));                                       \
      name##_in(is_asynchronous);                                              \
      TFE_DeleteTensorHandle(m);                                               \
      TFE_DeleteContext(context);                                              \
    }                                                                          \
  }                                                                            \
  static void name##_in(int is_asynchronous)

#define SQUARED "float[2,2] 7 10 15 22"

IN_CONTEXTS(e1_e2_e17_handles) {
  CHECK(TFE_TensorHandleDataType(m) == TF_FLOAT && TFE_TensorHandleNumDims(m, s) == 2);
  CHECK(TFE_TensorHandleNumElements(m, s) == 4 && TFE_TensorHandleDim(m, 1, s) == 2);
  CHECK_TEXT(TFE_TensorHandleDeviceName(m, s), CPU0);
  CHECK_TEXT(TFE_TensorHandleBackingDeviceName(m, s), CPU0);
  TFE_TensorDebugInfo* info = TFE_TensorHandleTensorDebugInfo(m, s);
  CHECK(TFE_TensorDebugInfoOnDeviceNumDims(info) == 2 && TFE_TensorDebugInfoOnDeviceDim(info, 0) == 2);
  TFE_DeleteTensorDebugInfo(info);
  CHECK(!TFE_TensorHandleResolve(NULL, s));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!TFE_TensorHandleDeviceName(NULL, s) && !TFE_TensorHandleBackingDeviceName(NULL, s));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(TFE_TensorHandleNumDims(NULL, s) == -1 && TFE_TensorHandleDim(NULL, 0, s) == -1);
  CHECK(TFE_TensorHandleNumElements(NULL, s) == -1);
  EXPECT(TF_INVALID_ARGUMENT);
  if (on_headrace()) {
    CHECK(TFE_TensorHandleDim(m, 2, s) == -1);
    EXPECT(TF_INVALID_ARGUMENT);
  }
  TFE_Context* other = new_context(is_asynchronous);
  TF_DeviceList* devices = TFE_ContextListDevices(other, s);
  TF_Tensor* product = value_of(execute(op_on(other, "MatMul", m, m)));
  TFE_DeleteContext(other);
  CHECK_TENSOR(product, SQUARED);
  CHECK_TEXT(TF_DeviceListName(devices, 1, s), CPU1);
  TF_DeleteDeviceList(devices);
  TFE_DeleteContext(NULL), TFE_DeleteOp(NULL), TFE_DeleteTensorHandle(NULL), TFE_DeleteContextOptions(NULL);
}

static int releases;
static void release(void* data, size_t length, void* argument) { releases++; }

IN_CONTEXTS(e3_e18_copies_and_memory) {
  static float memory[4] __attribute__((aligned(64))) = {1, 2, 3, 4};
  const int64_t dims[] = {2, 2};
  releases = 0;
  TFE_TensorHandle* given = handle_of(TF_NewTensor(TF_FLOAT, dims, 2, memory, 16, release, NULL));
  TFE_TensorHandle* sharing = TFE_TensorHandleCopySharingTensor(given, s);
  TFE_DeleteTensorHandle(given);
  CHECK_TENSOR(value_of(execute(op_on(context, "Neg", sharing, NULL))), "float[2,2] -1 -2 -3 -4");
  TF_Tensor* resolved = value_of(sharing);
  CHECK(TF_TensorData(resolved) == memory && memory[0] == 1 && !releases);
  TF_DeleteTensor(resolved);
  CHECK(is_asynchronous || releases == 1);
  TFE_TensorHandle* negated = execute(op_on(context, "Neg", m, NULL));
  resolved = TFE_TensorHandleResolve(negated, s);
  *(float*)TF_TensorData(resolved) = 9;
  TF_DeleteTensor(resolved);
  CHECK_TENSOR(value_of(execute(op_on(context, "Neg", negated, NULL))), "float[2,2] -9 2 3 4");
  TFE_DeleteTensorHandle(negated);
  CHECK(!TFE_TensorHandleCopyToDevice(m, context, "NoSuchDevice:0", s));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!TFE_TensorHandleCopyToDevice(m, context, "CPU:2", s));
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_TensorHandle* there = TFE_TensorHandleCopyToDevice(m, context, "CPU:1", s);
  CHECK_TEXT(TFE_TensorHandleDeviceName(there, s), CPU1);
  CHECK_TENSOR(value_of(TFE_TensorHandleCopyToDevice(there, context, CPU1, s)), "float[2,2] 1 2 3 4");
  CHECK_TENSOR(value_of(TFE_TensorHandleCopyToDevice(there, context, "CPU:0", s)), "float[2,2] 1 2 3 4");
  TFE_DeleteTensorHandle(there);
}

IN_CONTEXTS(e4_e5_e6_x4_execution) {
  TFE_TensorHandle *one = handle_of(int_scalar(1)), *results[3] = {NULL};
  TFE_Op* op = op_on(context, "MatMul", m, m);
  int count = 0;
  TFE_Execute(op, results, &count, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_DeleteOp(op);
  count = 3;
  TFE_Execute(op = op_on(context, "MatMul", m, m), results, &count, s);
  CHECK(count == 1);
  CHECK_TENSOR(value_of(results[0]), SQUARED);
  SHOW(TFE_OpGetFlatInputCount(op, s));
  TFE_OpAddInput(op, m, s), TFE_OpAddInput(op, m, s);
  SHOW_TENSOR(value_of(execute(op)));
  SHOW_CODE();
  CHECK_TENSOR(value_of(execute(op_on(context, "Min", m, one))), "float[2] 1 3");
  CHECK(!TFE_NewOp(context, "NoSuchOp", s));
  EXPECT(TF_NOT_FOUND);
  op = op_on(context, "InfeedEnqueue", m, NULL);
  execute(op);
  EXPECT(TF_NOT_FOUND);
  CHECK(!execute(op_on(context, "MatMul", m, one)));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!execute(op_on(context, "MatMul", m, NULL)));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!execute(op_on(context, "Sqrt", one, NULL)));
  EXPECT(TF_INVALID_ARGUMENT);
  op = op_on(context, "Neg", m, NULL);
  TFE_OpSetDevice(op, "not a device", s);
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_OpSetDevice(op, "CPU:0", s);
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_OpSetDevice(op, "/device:GPU:7", s);
  CHECK(!execute(op));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK_TENSOR(value_of(execute(op_on(context, "MatMul", m, m))), SQUARED);
  TFE_DeleteTensorHandle(one);
}

IN_CONTEXTS(e6_x2_x3_an_error_in_a_kernel) {
  const int64_t dims[] = {3, 2};
  const float values[6] = {0};
  TFE_TensorHandle* tall = handle_of(tensor_of(TF_FLOAT, dims, 2, values));
  TFE_TensorHandle* product = execute(op_on(context, "MatMul", m, tall));
  CHECK(!product == !is_asynchronous && !value_of(product));
  EXPECT(TF_INVALID_ARGUMENT);
  TF_DeleteTensor(value_of(execute(op_on(context, "Neg", m, NULL))));
  EXPECT(is_asynchronous ? TF_INVALID_ARGUMENT : TF_OK);
  TFE_DeleteTensorHandle(tall);
}

IN_CONTEXTS(e7_e8_e9_inference_and_lengths) {
  TFE_TensorHandle *zero = handle_of(int_scalar(0)), *both[] = {m, m}, *mixed[] = {m, zero}, *results[2];
  TFE_Op* op = op_on(context, "Concat", zero, NULL);
  TFE_OpAddInputList(op, both, 2, s);
  CHECK(TFE_OpGetInputLength(op, "values", s) == 2);
  CHECK_TENSOR(value_of(execute(op)), "float[4,2] 1 2 3 4 1 2 3 4");
  for (int is_told = 0; is_told < 2; is_told++) {
    op = op_on(context, "Concat", zero, m);
    TFE_OpAddInput(op, m, s);
    if (is_told) TFE_OpSetAttrInt(op, "N", 2), TFE_OpSetAttrType(op, "T", TF_FLOAT);
    TFE_DeleteTensorHandle(execute(op));
    SHOW_CODE();
  }
  op = op_on(context, "IdentityN", NULL, NULL);
  CHECK(TFE_OpGetInputLength(op, "input", s) == -1);
  SHOW_CODE();
  TFE_OpAddInputList(op, mixed, 2, s);
  int count = 2;
  TFE_Execute(op, results, &count, s);
  CHECK(TFE_OpGetInputLength(op, "input", s) == 2 && TFE_OpGetOutputLength(op, "output", s) == 2);
  CHECK(TFE_OpGetOutputLength(op, "cheese", s) == -1);
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(results[0]), TFE_DeleteTensorHandle(zero);
  CHECK_TENSOR(value_of(results[1]), "int[] 0");
}

IN_CONTEXTS(e10_e11_attributes) {
  unsigned char is_list;
  TFE_Op* op = op_on(context, "MatMul", m, m);
  CHECK(TFE_OpGetAttrType(op, "transpose_a", &is_list, s) == TF_ATTR_BOOL && !is_list);
  CHECK(TFE_OpNameGetAttrType(context, "Conv2D", "strides", &is_list, s) == TF_ATTR_INT && is_list);
  TFE_OpGetAttrType(op, "absent", &is_list, s);
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(TFE_OpGetContext(op, s) == context && !strcmp(TFE_OpGetName(op, s), "MatMul") && !*TFE_OpGetDevice(op, s));
  CHECK(TFE_OpGetFlatInputCount(op, s) == 2 && TFE_OpGetFlatInput(op, 1, s) == m);
  TFE_OpSetDevice(op, "/cpu:1", s);
  SHOW_TEXT(TFE_OpGetDevice(op, s));
  TFE_OpSetAttrBool(op, "transpose_a", 5);
  TFE_OpSetAttrBool(op, "transpose_a", 0);
  TFE_TensorHandle* product = execute(op);
  CHECK_TEXT(TFE_TensorHandleDeviceName(product, s), CPU1);
  SHOW_TENSOR(value_of(product));
  TFE_TensorHandle* negated = execute(op_on(context, "Neg", m, NULL));
  TFE_OpSetAttrFloat(op = op_on(context, "LeakyRelu", negated, NULL), "alpha", 0.5f);
  TFE_DeleteTensorHandle(negated);
  CHECK(TFE_TensorHandleNumDims(TFE_OpGetFlatInput(op, 0, s), s) == 2);
  CHECK_TENSOR(value_of(execute(op)), "float[2,2] -0.5 -1 -1.5 -2");
  float bounds[] = {1.5f, 3.5f};
  TFE_OpSetAttrFloatList(op = op_on(context, "Bucketize", m, NULL), "boundaries", bounds, 2);
  bounds[0] = 0;
  CHECK_TENSOR(value_of(execute(op)), "int[2,2] 0 1 1 2");
  const int64_t dims[] = {1, 1}, *shapes[] = {dims};
  const int32_t seven = 7;
  TF_Tensor* tensor = tensor_of(TF_INT32, dims, 2, &seven);
  TFE_OpSetAttrTensor(op = op_on(context, "Const", NULL, NULL), "value", tensor, s);
  TFE_OpSetAttrType(op, "dtype", TF_INT32);
  TF_DeleteTensor(tensor);
  TFE_TensorHandle* made = execute(op);
  TFE_OpSetAttrIntList(op = op_on(context, "Squeeze", made, NULL), "squeeze_dims", dims, 1);
  TFE_DeleteTensorHandle(made);
  const unsigned char flags[] = {1};
  const char* texts[] = {"a"};
  const size_t lengths[] = {1};
  const int ranks[] = {2};
  TFE_OpSetAttrBoolList(op, "_flags", flags, 1);
  TFE_OpSetAttrStringList(op, "_texts", (const void* const*)texts, lengths, 1);
  TFE_OpSetAttrShapeList(op, "_shapes", shapes, ranks, 1, s);
  CHECK_TENSOR(value_of(execute(op)), "int[1] 7");
}

IN_CONTEXTS(e12_variables_belong_to_their_context) {
  TFE_Op* op = op_on(context, "VarHandleOp", NULL, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", NULL, 0, s);
  TFE_OpSetAttrString(op, "shared_name", "v", 1);
  TFE_TensorHandle *variable = execute(op), *twelve = handle_of(float_scalar(12));
  CHECK(TFE_TensorHandleDataType(variable) == TF_RESOURCE);
  if (!is_asynchronous) {
    TFE_OpSetAttrType(op = op_on(context, "ReadVariableOp", variable, NULL), "dtype", TF_FLOAT);
    CHECK(!execute(op));
    EXPECT(TF_FAILED_PRECONDITION);
  }
  CHECK_TENSOR(value_of(execute(op_on(context, "VarIsInitializedOp", variable, NULL))), "type10[] 0");
  execute(op_on(context, "AssignVariableOp", variable, twelve));
  if (on_headrace()) variable = handle_of(value_of(variable));
  TFE_OpSetAttrType(op = op_on(context, "ReadVariableOp", variable, NULL), "dtype", TF_FLOAT);
  CHECK_TENSOR(value_of(execute(op)), "float[] 12");
  TFE_DeleteTensorHandle(variable), TFE_DeleteTensorHandle(twelve);
}

static TF_Function* unary(const char* name, const char* op) {
  g = TF_NewGraph();
  TF_Output x = feed("x", TF_FLOAT), y = add(op, "y", x, strcmp(op, "MatMul") ? NONE : x);
  TF_Function* function = TF_GraphToFunction(g, name, 0, -1, NULL, 1, &x, 1, &y, NULL, NULL, NULL, s);
  TF_DeleteGraph(g);
  return function;
}

IN_CONTEXTS(e13_e14_e18_functions) {
  TF_Function *square = unary("f", "MatMul"), *other = unary("f", "Neg");
  TF_Buffer *bytes = TF_NewBuffer(), *metadata = TF_NewBuffer();
  TF_FunctionToFunctionDef(square, bytes, s);
  TFE_ContextAddFunction(context, square, s);
  TFE_ContextAddFunctionDef(context, (const char*)bytes->data, bytes->length, s);
  TFE_ContextAddFunction(context, other, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_ContextAddFunctionDef(context, "\xff", 1, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_ContextRemoveFunction(context, "absent", s);
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_ContextRemoveFunction(context, "f", s);
  CHECK(TFE_ContextHasFunction(context, "f"));
  TFE_ContextEnableRunMetadata(context);
  for (int round = 0; round < 2; round++) {
    TFE_ContextStartStep(context);
    TFE_Op* op = op_on(context, "f", m, NULL);
    TFE_OpSetAttrString(op, "config_proto", "\x10\x01", 2);
    CHECK_TENSOR(value_of(execute(op)), SQUARED);
    TFE_ContextEndStep(context);
    TFE_ContextClearCaches(context);
  }
  TFE_ContextExportRunMetadata(context, metadata, s);
  CHECK(metadata->length);
  TFE_ContextDisableRunMetadata(context);
  TFE_ContextRemoveFunction(context, "f", s);
  CHECK(!TFE_ContextHasFunction(context, "f"));
  TFE_ContextAddFunction(context, other, s);
  CHECK_TENSOR(value_of(execute(op_on(context, "f", m, NULL))), "float[2,2] -1 -2 -3 -4");
  TF_DeleteFunction(square), TF_DeleteFunction(other), TF_DeleteBuffer(bytes), TF_DeleteBuffer(metadata);
}

IN_CONTEXTS(a7_f17_attributes_that_are_functions) {
  TF_Function* functions[] = {unary("square", "MatMul"), unary("negate", "Neg")};
  for (int index = 0; index < 2; index++) TFE_ContextAddFunction(context, functions[index], s), TF_DeleteFunction(functions[index]);
  const TF_DataType type = TF_FLOAT;
  TFE_Op *square = TFE_NewOp(context, "square", s), *negate = TFE_NewOp(context, "negate", s);
  const TFE_Op* branches[] = {square, negate};
  TFE_TensorHandle* one = handle_of(int_scalar(1));
  TFE_Op* op = op_on(context, "StatelessIf", one, NULL);
  TFE_OpAddInputList(op, &m, 1, s);
  TFE_OpSetAttrTypeList(op, "Tout", &type, 1);
  TFE_OpSetAttrFunction(op, "then_branch", square);
  TFE_OpSetAttrFunctionName(op, "else_branch", "negate", 6);
  CHECK_TENSOR(value_of(execute(op)), SQUARED);
  TFE_OpAddInputList(op = op_on(context, "Case", one, NULL), &m, 1, s);
  TFE_OpSetAttrTypeList(op, "Tout", &type, 1);
  TFE_OpSetAttrFunctionList(op, "branches", branches, 2);
  CHECK_TENSOR(value_of(execute(op)), "float[2,2] -1 -2 -3 -4");
  TFE_DeleteOp(square), TFE_DeleteOp(negate), TFE_DeleteTensorHandle(one);
}

IN_CONTEXTS(e16_placement_policies) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetDevicePlacementPolicy(options, TFE_DEVICE_PLACEMENT_WARN);
  TFE_Context* other = TFE_NewContext(options, s);
  CHECK(TFE_ContextGetDevicePlacementPolicy(other) == TFE_DEVICE_PLACEMENT_WARN);
  CHECK(!TFE_TensorHandleCopyToDevice(m, other, "CPU:1", s));
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_DeleteContext(other), TFE_DeleteContextOptions(options);
  CHECK(TFE_ContextGetDevicePlacementPolicy(context) == TFE_DEVICE_PLACEMENT_SILENT);
  for (int policy = 0; policy < 4; policy++) {
    TFE_ContextSetThreadLocalDevicePlacementPolicy(context, (TFE_ContextDevicePlacementPolicy)policy);
    CHECK((int)TFE_ContextGetDevicePlacementPolicy(context) == policy);
    TFE_Op* op = op_on(context, "MatMul", m, m);
    TFE_OpSetDevice(op, CPU1, s);
    SHOW_TENSOR(value_of(execute(op)));
    SHOW_CODE();
  }
}

// The shim only notes an op whose name its context has seen. So these repeat, to take both ways.
IN_CONTEXTS(e4_e10_repeated_ops_with_other_attributes_and_dtypes) {
  const int64_t dims[] = {1, 2, 1};
  const int32_t values[] = {3, 4};
  TFE_TensorHandle* thin = handle_of(tensor_of(TF_INT32, dims, 3, values));
  static char long_text[600];
  memset(long_text, 'x', sizeof long_text - 1);
  for (int round = 0; round < 4; round++) {
    const int64_t axis = round % 2 * 2;
    TFE_Op* op = op_on(context, "MatMul", m, m);
    TFE_OpSetAttrBool(op, "transpose_a", round % 2), TFE_OpSetAttrBool(op, "transpose_a", 1);
    SHOW_TENSOR(value_of(execute(op)));
    TFE_TensorHandle* negated = execute(op_on(context, "Neg", m, NULL));
    TFE_OpSetAttrFloat(op = op_on(context, "LeakyRelu", negated, NULL), "alpha", 0.25f * (round + 1));
    TFE_DeleteTensorHandle(negated);
    TFE_OpSetAttrString(op, "_long", long_text, 125 * round);
    TFE_OpSetAttrString(op, "_longer", long_text, 200 * round);
    SHOW_TENSOR(value_of(execute(op)));
    TFE_OpSetAttrIntList(op = op_on(context, "Squeeze", thin, NULL), "squeeze_dims", &axis, round < 3);
    SHOW_TENSOR(value_of(execute(op)));
    TFE_OpSetAttrType(op = op_on(context, "Cast", round % 2 ? m : thin, NULL), "DstT", round < 2 ? TF_DOUBLE : TF_INT64);
    SHOW_TENSOR(value_of(execute(op)));
    TFE_OpSetAttrString(op = op_on(context, "AsString", thin, NULL), "fill", "0", round % 2);
    TFE_OpSetAttrInt(op, "width", round);
    SHOW_TENSOR(value_of(execute(op)));
    TFE_OpSetAttrType(op = op_on(context, "Neg", NULL, NULL), "T", round % 2 ? TF_FLOAT : TF_INT32);
    TFE_OpAddInput(op, m, s);
    SHOW_TENSOR(value_of(execute(op)));
    SHOW_CODE();
  }
  TFE_DeleteTensorHandle(thin);
}

IN_CONTEXTS(e4_e11_many_ops_inputs_and_outputs) {
  TFE_Op* ops[70];
  TFE_TensorHandle* results[12];
  for (int index = 0; index < COUNT(ops); index++) {
    TFE_TensorHandle* x = handle_of(float_scalar(index));
    ops[index] = op_on(context, "AddV2", x, x);
    TFE_DeleteTensorHandle(x);
  }
  for (int index = COUNT(ops) - 1; index >= 0; index--) {
    if (index % 3 == 0) CHECK(TFE_TensorHandleNumDims(TFE_OpGetFlatInput(ops[index], 1, s), s) == 0);
    SHOW_TENSOR(value_of(execute(ops[index])));
  }
  for (int wanted = 6; wanted <= COUNT(results); wanted++) {
    TFE_Op* op = op_on(context, "Pack", NULL, NULL);
    TFE_OpSetAttrInt(op, "N", wanted), TFE_OpSetAttrType(op, "T", TF_FLOAT);
    for (int index = 0; index < wanted; index++) TFE_OpAddInput(op, m, s);
    TFE_TensorHandle* packed = execute(op);
    TFE_OpSetAttrInt(op = op_on(context, "Unpack", packed, NULL), "num", wanted);
    int count = COUNT(results);
    TFE_Execute(op, results, &count, s);
    CHECK(count == wanted && TFE_OpGetOutputLength(op, "output", s) == wanted && !TFE_OpGetFlatInputCount(op, s));
    while (count) CHECK_TENSOR(value_of(results[--count]), "float[2,2] 1 2 3 4");
    TFE_DeleteOp(op), TFE_DeleteTensorHandle(packed);
  }
}

static void e3_e6_an_op_keeps_its_inputs_until_it_ends(void) {
  static float memory[4] __attribute__((aligned(64))) = {1, 2, 3, 4};
  const int64_t dims[] = {2, 2};
  context = new_context(0);
  for (int round = 0; round < 2; round++) {
    releases = 0;
    TFE_TensorHandle* given = handle_of(TF_NewTensor(TF_FLOAT, dims, 2, memory, 16, release, NULL));
    TFE_Op *unused = op_on(context, "MatMul", given, given), *op = op_on(context, "MatMul", given, given);
    TFE_DeleteTensorHandle(given);
    TFE_DeleteOp(unused);
    CHECK(!releases);
    CHECK_TENSOR(value_of(execute(op)), SQUARED);
    CHECK(releases == 1);
    if (!on_headrace()) continue;
    CHECK(!TFE_OpGetName(op, s) && !execute(op));
    EXPECT(TF_INVALID_ARGUMENT);
    TFE_OpAddInput(op = TFE_NewOp(context, "Neg", s), given, s);
    CHECK(!execute(op));
    EXPECT(TF_INVALID_ARGUMENT);
  }
  TFE_DeleteContext(context);
  if (on_headrace()) CHECK(!TFE_NewOp(context, "MatMul", s)), EXPECT(TF_INVALID_ARGUMENT);
}

int main(int count, char** arguments) {
  begin(count, arguments);
  RUN(e1_e2_e17_handles);
  RUN(e3_e18_copies_and_memory);
  RUN(e4_e5_e6_x4_execution);
  RUN(e6_x2_x3_an_error_in_a_kernel);
  RUN(e7_e8_e9_inference_and_lengths);
  RUN(e10_e11_attributes);
  RUN(e12_variables_belong_to_their_context);
  RUN(e13_e14_e18_functions);
  RUN(a7_f17_attributes_that_are_functions);
  RUN(e16_placement_policies);
  RUN(e4_e10_repeated_ops_with_other_attributes_and_dtypes);
  RUN(e4_e11_many_ops_inputs_and_outputs);
  RUN(e3_e6_an_op_keeps_its_inputs_until_it_ends);
  return end();
}
