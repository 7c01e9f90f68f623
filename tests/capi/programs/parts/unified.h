// Behaviours U, for experimental.cc.
#include <link.h>

static TF_ExecutionContext* new_eager(void) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TF_ExecutionContext* context = TF_NewEagerExecutionContext(options, s);
  TFE_DeleteContextOptions(options);
  return context;
}

static TF_AbstractTensor* abstract(float value) {
  return TF_CreateAbstractTensorFromEagerTensor(handle_of(float_scalar(value)), s);
}

// It deletes the tensor.
static TF_Tensor* value_behind(TF_AbstractTensor* tensor) {
  TF_Tensor* value = TFE_TensorHandleResolve(TF_AbstractTensorGetEagerTensor(tensor, s), s);
  TF_DeleteAbstractTensor(tensor);
  return value;
}

// The first output. An eager op has no name, and `y` and `second` may be null.
static TF_AbstractTensor* apply(TF_ExecutionContext* context, const char* type, const char* name,
                                TF_AbstractTensor* x, TF_AbstractTensor* y, TF_AbstractTensor** second = NULL) {
  TF_AbstractOp* op = TF_NewAbstractOp(context);
  TF_AbstractOpSetOpType(op, type, s);
  if (name) TF_AbstractOpSetOpName(op, name, s);
  if (!strcmp(type, "Cast")) TF_AbstractOpSetAttrType(op, "DstT", TF_INT32, s);
  TF_OutputList* outputs = TF_NewOutputList();
  TF_OutputListSetNumOutputs(outputs, second ? 2 : 1, s);
  OK();
  TF_AbstractTensor* inputs[] = {x, y};
  TF_ExecuteOperation(op, y ? 2 : 1, inputs, outputs, s);
  CHECK(TF_OutputListNumOutputs(outputs) == (second ? 2 : 1));
  TF_AbstractTensor* first = TF_OutputListGet(outputs, 0);
  if (second) *second = TF_OutputListGet(outputs, 1);
  TF_DeleteOutputList(outputs);
  TF_DeleteAbstractOp(op);
  return first;
}

// It deletes the tensors, and gives the function to another context.
static void finalize(TF_ExecutionContext* trace, TF_AbstractTensor* x, TF_AbstractTensor* y, TF_ExecutionContext* user) {
  TF_OutputList* outputs = TF_NewOutputList();
  TF_OutputListPushBack(outputs, x, s);
  if (y) TF_OutputListPushBack(outputs, y, s);
  TF_AbstractFunction* function = TF_FinalizeFunction(trace, outputs, s);
  OK();
  TF_DeleteOutputList(outputs);
  TF_DeleteAbstractTensor(x);
  if (y) TF_DeleteAbstractTensor(y);
  TF_ExecutionContextRegisterFunction(user, function, s);
  OK();
  TF_DeleteAbstractFunction(function);
}

static TF_AbstractTensor* parameter(TF_ExecutionContext* trace) {
  return TF_AddFunctionParameter(trace, TF_FLOAT, {-1, NULL}, s);
}

static bool has_loaded(const char* part) {
  auto matches = [](dl_phdr_info* library, size_t, void* part) { return (int)!!strstr(library->dlpi_name, (char*)part); };
  return dl_iterate_phdr(matches, (void*)part);
}

static void u2_an_unknown_engine(void) {
  TF_SetTracingImplementation("steam", s);
  CHECK(strstr(TF_Message(s), "steam"));
  EXPECT_NAMING(TF_INVALID_ARGUMENT, "graphdef, mlir");
}

static void u3_eager_ops(void) {
  TF_ExecutionContext* eager = new_eager();
  TF_AbstractTensor* two = abstract(2);
  CHECK_TENSOR(value_behind(apply(eager, "Add", NULL, two, two)), "float[] 4");
  CHECK_TENSOR(value_behind(apply(eager, "Cast", NULL, two, NULL)), "int[] 2");
  TFE_TensorHandle* handle = TF_AbstractTensorGetEagerTensor(two, s);
  CHECK_TENSOR(value_of(execute(op_on(TF_ExecutionContextGetTFEContext(eager, s), "Neg", handle, NULL))), "float[] -2");
  TF_DeleteAbstractTensor(two);
  TF_DeleteExecutionContext(eager);
}

static void u1_u4_u5_u7_tracing_with_both_engines(void) {
  const char* engines[] = {"mlir", "graphdef"};
  for (const char* engine : engines) {
    TF_SetTracingImplementation(engine, s);
    TF_ExecutionContext *eager = new_eager(), *trace = TF_CreateFunction("two_sums", s);
    TF_AbstractTensor *a = parameter(trace), *b = parameter(trace), *second;
    TF_AbstractTensor* first = apply(trace, "Add", "my_add", a, b);
    second = apply(trace, "Add", "my_add", b, b);
    TF_DeleteAbstractTensor(a);
    TF_DeleteAbstractTensor(b);
    finalize(trace, first, second, eager);
    first = apply(eager, "two_sums", NULL, a = abstract(2), b = abstract(3), &second);
    CHECK_TENSOR(value_behind(first), "float[] 5");
    CHECK_TENSOR(value_behind(second), "float[] 6");
    CHECK(!on_headrace() || has_loaded("jaxlib"));  // Ours runs mlir's functions through XLA.
    TF_DeleteAbstractTensor(a);
    TF_DeleteAbstractTensor(b);
    TF_DeleteExecutionContext(eager);
  }
}

static void u6_u8_misuse(void) {
  TF_ExecutionContext *eager = new_eager(), *trace = TF_CreateFunction("misused", s);
  TF_AbstractOp *op = TF_NewAbstractOp(trace), *eager_op = TF_NewAbstractOp(eager);
  TF_OutputList* outputs = TF_NewOutputList();
  TF_AbstractOpSetOpName(op, "early", s);
  EXPECT(TF_FAILED_PRECONDITION);
  TF_AbstractOpSetOpType(op, "Neg", s);
  TF_AbstractOpSetAttrType(op, "T", TF_FLOAT, s);
  EXPECT(TF_FAILED_PRECONDITION);
  TF_ExecuteOperation(op, 0, NULL, outputs, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_AbstractOpSetOpName(op, "neg", s);
  OK();
  TF_AbstractOpSetOpName(op, "again", s);
  EXPECT(TF_FAILED_PRECONDITION);
  TF_AbstractOpSetOpType(op, "Abs", s);
  EXPECT(TF_FAILED_PRECONDITION);
  TF_AbstractTensor *two = abstract(2), *traced = parameter(trace);
  TF_ExecuteOperation(op, 1, &two, outputs, s);
  EXPECT(TF_INVALID_ARGUMENT);

  CHECK(!TF_FinalizeFunction(eager, outputs, s));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!parameter(eager));
  EXPECT(TF_INVALID_ARGUMENT);
  TF_AbstractOpSetOpName(eager_op, "named", s);
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!TF_AbstractTensorGetEagerTensor(traced, s));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(!TF_ExecutionContextGetTFEContext(trace, s));
  EXPECT(TF_INVALID_ARGUMENT);
  TF_DeleteAbstractTensor(two);
  TF_DeleteAbstractTensor(traced);
  TF_DeleteOutputList(outputs);
  TF_DeleteAbstractOp(op);
  TF_DeleteAbstractOp(eager_op);
  TF_DeleteExecutionContext(trace);
  TF_DeleteExecutionContext(eager);
}

static void u13_a_function_inside_a_trace(void) {
  if (!on_headrace()) return;
  TF_ExecutionContext *eager = new_eager(), *inner = TF_CreateFunction("twice", s), *outer = TF_CreateFunction("outer", s);
  int64_t unknown = -1;
  TF_AbstractTensor *x = parameter(inner), *y = parameter(outer), *three = abstract(3);
  TF_AbstractTensor* vector = TF_AddFunctionParameter(inner, TF_FLOAT, {-2, &unknown}, s);
  CHECK(!vector);
  EXPECT(TF_INVALID_ARGUMENT);
  finalize(inner, apply(inner, "Add", "sum", x, x), NULL, outer);
  finalize(outer, apply(outer, "twice", "call", y, NULL), NULL, eager);
  CHECK_TENSOR(value_behind(apply(eager, "outer", NULL, three, NULL)), "float[] 6");
  TF_DeleteAbstractTensor(x);
  TF_DeleteAbstractTensor(y);
  TF_DeleteAbstractTensor(three);
  TF_DeleteExecutionContext(eager);
}
