// Behaviours K, for extensions.cc.

typedef void (*ShapeFunction)(TF_ShapeInferenceContext*, TF_Status*);

// Its specs are separated by semicolons, and each starts with i, o or a.
static TF_OpDefinitionBuilder* op_builder(const char* name, const char* specs, ShapeFunction shape) {
  TF_OpDefinitionBuilder* builder = TF_NewOpDefinitionBuilder(name);
  char* copy = strdup(specs);
  for (char* each = strtok(copy, ";"); each; each = strtok(NULL, ";"))
    (*each == 'i' ? TF_OpDefinitionBuilderAddInput
     : *each == 'o' ? TF_OpDefinitionBuilderAddOutput : TF_OpDefinitionBuilderAddAttr)(builder, each + 2);
  free(copy);
  if (shape) TF_OpDefinitionBuilderSetShapeInferenceFunction(builder, shape);
  return builder;
}

static void define(const char* name, const char* specs, ShapeFunction shape) {
  TF_RegisterOpDefinition(op_builder(name, specs, shape), s);
}

ON_GRAPH(k1_k2_defining_ops) {
  TF_OpDefinitionBuilder* builder =
      op_builder("Defined", "i x: uint8;i y: uint8;o z: uint32;a n: int >= 2;a s: string=\"a\"", NULL);
  TF_OpDefinitionBuilderSetIsCommutative(builder, true);
  TF_OpDefinitionBuilderSetIsAggregate(builder, true);
  TF_OpDefinitionBuilderSetIsStateful(builder, true);
  TF_OpDefinitionBuilderSetAllowsUninitializedInput(builder, true);
  TF_OpDefinitionBuilderDeprecated(builder, 4000, "use another");
  TF_RegisterOpDefinition(builder, s);
  TF_Buffer* buffer = TF_NewBuffer();
  TF_GraphGetOpDef(g, "Defined", buffer, s);
  show_message("OpDef", buffer);
  TF_DeleteOpDefinitionBuilder(op_builder("Dropped", "", NULL));
  define("Shapeless", "o y: float", NULL);
  CHECK(!TF_FinishOperation(start("Shapeless", "node", NONE, NONE), s));  // K3
  EXPECT(TF_INVALID_ARGUMENT);
  if (!on_headrace()) return;
  define("Malformed", "i x uint8", NULL);
  EXPECT_NAMING(TF_INVALID_ARGUMENT, "x uint8");
  define("Defined", "", NULL);
  EXPECT(TF_ALREADY_EXISTS);
  define("MatMul", "", NULL);
  EXPECT(TF_ALREADY_EXISTS);
}

static TF_Code codes[10];
static int64_t facts[10];

// Its input is [10,20,30], and then one of unknown rank.
static void try_shapes(TF_ShapeInferenceContext* context, TF_Status* status) {
  TF_ShapeHandle *x = TF_NewShapeHandle(), *result = TF_NewShapeHandle();
  TF_DimensionHandle* size = TF_NewDimensionHandle();
  TF_DataType type;
  TF_ShapeInferenceContextGetInput(context, 1, x, status), codes[0] = TF_GetCode(status);
  TF_ShapeInferenceContextGetInput(context, 0, x, status);
  TF_ShapeInferenceContextWithRank(context, x, 4, result, status), codes[1] = TF_GetCode(status);
  TF_ShapeInferenceContextWithRankAtMost(context, x, 1, result, status), codes[2] = TF_GetCode(status);
  TF_ShapeInferenceContextWithRankAtLeast(context, x, 6, result, status), codes[3] = TF_GetCode(status);
  TF_ShapeInferenceContextWithRankAtMost(context, x, 3, result, status), codes[4] = TF_GetCode(status);
  TF_ShapeInferenceContextWithRankAtLeast(context, x, 3, result, status), codes[5] = TF_GetCode(status);
  TF_ShapeInferenceContextSubshape(context, x, 2, 1, result, status), codes[6] = TF_GetCode(status);
  TF_ShapeInferenceContextSubshape(context, x, -9, 1, result, status), codes[7] = TF_GetCode(status);
  TF_ShapeInferenceContextSetOutput(context, 9, x, status), codes[8] = TF_GetCode(status);
  TF_ShapeInferenceContext_GetAttrType(context, "absent", &type, status), codes[9] = TF_GetCode(status);
  TF_ShapeInferenceContext_GetAttrType(context, "T", &type, status), facts[0] = type;
  facts[1] = TF_ShapeInferenceContextNumInputs(context);
  facts[2] = TF_ShapeInferenceContextRank(context, x);
  facts[3] = TF_ShapeInferenceContextRankKnown(context, x);
  TF_ShapeInferenceContextDim(context, x, -1, size);
  facts[4] = TF_DimensionHandleValueKnown(size) ? TF_DimensionHandleValue(size) : -1;
  TF_ShapeInferenceContextDim(context, x, 3, size), facts[5] = TF_DimensionHandleValueKnown(size);

  TF_ShapeInferenceContextSetUnknownShape(context, status);
  TF_ShapeInferenceContextWithRank(context, x, 3, result, status);
  TF_ShapeInferenceContextSetOutput(context, 0, result, status);
  TF_ShapeHandle *scalar = TF_ShapeInferenceContextScalar(context), *vector = TF_ShapeInferenceContextVectorFromSize(context, 7);
  TF_ShapeInferenceContextSetOutput(context, 1, scalar, status);
  TF_ShapeInferenceContextSubshape(context, x, 1, -1, result, status);
  TF_ShapeInferenceContextConcatenateShapes(context, result, vector, result, status);
  TF_ShapeInferenceContextSetOutput(context, 2, result, status);
  TF_DeleteShapeHandle(x), TF_DeleteShapeHandle(result), TF_DeleteShapeHandle(scalar), TF_DeleteShapeHandle(vector);
  TF_DeleteDimensionHandle(size);
}

ON_GRAPH(k3_to_k5_shape_functions) {
  define("Shaped", "i x: T;o a: T;o b: T;o c: T;o d: T;a T: type", try_shapes);
  const int64_t given[] = {10, 20, 30};
  for (int rank = 3; rank >= -1; rank -= 4) {
    TF_Output x = shaped_feed(rank > 0 ? "known" : "unknown", TF_FLOAT, given, rank);
    TF_Operation* node = add("Shaped", rank > 0 ? "first" : "second", x, NONE).oper;
    for (int index = 0; index < 10; index++) printf("code %d, fact %d\n", codes[index], (int)facts[index]);
    for (int index = 0; index < 4; index++) {
      int64_t dims[3] = {0, 0, 0};
      int found = TF_GraphGetTensorNumDims(g, out(node, index), s);
      TF_GraphGetTensorShape(g, out(node, index), dims, found, s);
      printf("rank %d: %d %d %d\n", found, (int)dims[0], (int)dims[1], (int)dims[2]);
    }
  }
}

static int live_kernels;
#define GET(Kind, name, ...) TF_OpKernelConstruction_GetAttr##Kind(node, name, __VA_ARGS__, s)

static void* read_attributes(TF_OpKernelConstruction* node) {
  TF_StringView name = TF_OpKernelConstruction_GetName(node);
  printf("create %.*s\n", (int)name.len, name.data);
  TF_Buffer* definition = TF_OpKernelConstruction_GetNodeDef(node, s);
  CHECK(definition->length > 0);
  TF_DeleteBuffer(definition);
  CHECK(TF_OpKernelConstruction_HasAttr(node, "i", s) && !TF_OpKernelConstruction_HasAttr(node, "absent", s));
  const char* names[] = {"s", "ss", "i", "is", "t", "ts", "absent"};
  for (int index = 0; index < COUNT(names); index++) {
    int32_t length, total;
    GET(Size, names[index], &length, &total);
    printf("%s: code %d, %d, %d\n", names[index], TF_GetCode(s), length, total);
  }
  char text[8] = "", storage[8], *starts[2];
  size_t lengths[2];
  int32_t small[3];
  int64_t large[3];
  float reals[3];
  TF_Bool flags[3];
  TF_DataType types[3];
  TF_Tensor* tensors[3];
  GET(String, "s", text, 7), GET(StringList, "ss", starts, lengths, 2, storage, sizeof storage);
  GET(Int32, "N", small), GET(Int32List, "is", small + 1, 2), GET(Int64, "i", large), GET(Int64List, "is", large + 1, 2);
  GET(Float, "f", reals), GET(FloatList, "fs", reals + 1, 2), GET(Bool, "b", flags), GET(BoolList, "bs", flags + 1, 2);
  GET(Type, "T", types), GET(TypeList, "types", types + 1, 2), GET(Tensor, "t", tensors), GET(TensorList, "ts", tensors + 1, 2);
  OK();
  printf("%s %.*s %.*s\n", text, (int)lengths[0], starts[0], (int)lengths[1], starts[1]);
  for (int at = 0; at < 3; at++)
    printf("%d %lld %g %d %d %s\n", small[at], (long long)large[at], reals[at], flags[at], types[at], text_of(tensors[at]));
  GET(Int32, "i", small), SHOW_CODE();
  GET(Float, "i", reals), SHOW_CODE();
  GET(Float, "absent", reals), SHOW_CODE();
  GET(String, "absent", text, 7), SHOW_CODE();
  GET(Int64List, "absent", large, 1), SHOW_CODE();
  live_kernels++;
  return calloc(1, sizeof(float));
}

// Its outputs are the last input, the number of its runs and an empty vector.
static void count_runs(void* runs, TF_OpKernelContext* call) {
  TF_Tensor* x;
  const int64_t dims[] = {1, 0};
  CHECK(TF_NumInputs(call) == 3 && TF_NumOutputs(call) == 4 && TF_StepId(call) == TF_GetStepId(call));
  CHECK(TF_InputDatatype(call, 0) == TF_INT32 && TF_ExpectedOutputDataType(call, 0) == TF_FLOAT);
  TF_StringView name = TF_GetOpKernelName(call);
  TF_InputRange_Args range = {TF_InputRange_Args_STRUCT_SIZE, NULL, 0, 0, s};
  TF_InputRange(call, "xs", &range);
  printf("compute %.*s, inputs %d to %d\n", (int)name.len, name.data, range.start, range.stop);
  TF_InputRange(call, "absent", &range), SHOW_CODE();
  CHECK(!TF_GetStream(call, s)), SHOW_CODE();
  TF_GetInput(call, 3, &x, s), EXPECT(TF_OUT_OF_RANGE);
  TF_GetInput(call, 2, &x, s);
  TF_SetOutput(call, 4, x, s), EXPECT(TF_OUT_OF_RANGE);
  TF_SetOutput(call, 0, x, s);
  TF_DeleteTensor(x);
  TF_AllocatorAttributes attributes = {TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, 1};
  TF_SetOutput(call, 1, x = TF_AllocateTemp(call, TF_FLOAT, dims, 1, &attributes, s), s);
  TF_DeleteTensor(x);
  *(float*)TF_TensorData(x = TF_GetMutableOutput(call, 1, s)) = ++*(float*)runs;
  TF_DeleteTensor(x);
  TF_DeleteTensor(TF_AllocateOutput(call, 2, TF_FLOAT, dims + 1, 1, 0, s));
  int forwarded = 5;
  *(float*)TF_TensorData(x = TF_ForwardInputOrAllocateOutput(call, NULL, 0, 3, dims, 1, &forwarded, s)) = 9;
  CHECK(forwarded == -1);
  TF_DeleteTensor(x);
  OK();
}

static void forget_runs(void* runs) { live_kernels--, free(runs); }

ON_GRAPH(k6_to_k9_a_kernel) {
  define("Counting",
         "i k: int32;i xs: N * T;o last: T;o runs: float;o empty: float;o nine: float;a N: int;a T: type;"
         "a s: string = 'word';a ss: list(string) = ['a', 'bc'];a i: int = 5000000000;a is: list(int) = [3, 4];"
         "a f: float = 0.5;a fs: list(float) = [1.5, 2.5];a b: bool = true;a bs: list(bool) = [false, true];"
         "a types: list(type) = [DT_INT64, DT_STRING];a t: tensor = {dtype: DT_INT32 int_val: 7};"
         "a ts: list(tensor) = [{dtype: DT_FLOAT float_val: 1}, {dtype: DT_STRING string_val: 'z'}]",
         TF_ShapeInferenceContextSetUnknownShape);
  TF_KernelBuilder* builder = TF_NewKernelBuilder("Counting", "CPU", read_attributes, count_runs, forget_runs);
  TF_KernelBuilder_TypeConstraint(builder, "T", TF_FLOAT, s);
  TF_KernelBuilder_HostMemory(builder, "k");
  TF_KernelBuilder_Priority(builder, 2);
  TF_RegisterKernelBuilder("counting", builder, s);
  show_message("KernelList", TF_GetRegisteredKernelsForOp("Counting", s));
  TF_DeleteKernelBuilder(TF_NewKernelBuilder("Counting", "CPU", NULL, count_runs, NULL));

  TFE_Context* context = new_context(0);
  TFE_TensorHandle *k = handle_of(int_scalar(1)), *m = handle_of(matrix(1, 2, 3, 4)), *outputs[4];
  for (int round = 0; round < 3; round++) {
    TFE_TensorHandle* xs[] = {round < 2 ? m : k, round < 2 ? m : k};
    TFE_Op* op = op_on(context, "Counting", k, NULL);
    TFE_OpAddInputList(op, xs, 2, s);
    int count = 4;
    TFE_Execute(op, outputs, &count, s);
    TFE_DeleteOp(op);
    EXPECT(round < 2 ? TF_OK : TF_NOT_FOUND);
    for (int index = 0; round < 2 && index < count; index++) SHOW_TENSOR(value_of(outputs[index]));
  }
  TFE_DeleteTensorHandle(k);
  TFE_DeleteTensorHandle(m);
  CHECK(live_kernels == 1);
  TFE_DeleteContext(context);
  CHECK(live_kernels == 0);

  TF_Output x = feed("x", TF_FLOAT), xs[] = {x, x};
  TF_OperationDescription* description = start("Counting", "in_a_graph", constant("k", int_scalar(1)), NONE);
  TF_AddInputList(description, xs, 2);
  TF_Output runs = out(finish(description).oper, 1);
  TF_Session* session = new_session();
  CHECK_TENSOR(fetch_in(session, runs, x, float_scalar(1), NONE, NULL), "float[1] 1");
  CHECK_TENSOR(fetch_in(session, runs, x, matrix(1, 2, 3, 4), NONE, NULL), "float[1] 2");
  end_session(session);
  CHECK(live_kernels == 0);
}

static void* refuse_node(TF_OpKernelConstruction* node) {
  TF_SetStatus(s, TF_DATA_LOSS, "no node");
  return TF_OpKernelConstruction_Failure(node, s), (void*)NULL;
}

static void refuse_call(void* state, TF_OpKernelContext* call) {
  TF_SetStatus(s, TF_UNAVAILABLE, "no call");
  TF_OpKernelContext_Failure(call, s);
}

static void do_nothing(void* state, TF_OpKernelContext* call) {}

static struct { TF_OpKernelContext* call; TF_AsyncOpKernelDoneCallback* done; TF_Thread* thread; } later;

static void finish_later(void* unused) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor* value = float_scalar(8);
  usleep(5000);
  TF_SetOutput(later.call, 0, value, status);
  TF_DeleteTensor(value);
  TF_DeleteStatus(status);
  TF_RunAsyncOpKernelDoneCallback(later.done);
}

static void start_later(void* state, TF_OpKernelContext* call, TF_AsyncOpKernelDoneCallback* done) {
  TF_ThreadOptions options;
  TF_DefaultThreadOptions(&options);
  later.call = call, later.done = done, later.thread = TF_StartThread(&options, "later", finish_later, NULL);
}

static void k6_e5_e15_kernels_that_fail_or_wait(void) {
  const char* names[] = {"NoKernel", "NoNode", "NoCall", "NoOutput", "Later"};
  for (int index = 0; index < COUNT(names); index++) define(names[index], "o y: float", TF_ShapeInferenceContextSetUnknownShape);
  TF_RegisterKernelBuilder("a", TF_NewKernelBuilder("NoKernel", "OTHER", NULL, do_nothing, NULL), s);
  TF_RegisterKernelBuilder("b", TF_NewKernelBuilder("NoNode", "CPU", refuse_node, do_nothing, NULL), s);
  TF_RegisterKernelBuilder("c", TF_NewKernelBuilder("NoCall", "CPU", NULL, refuse_call, NULL), s);
  TF_RegisterKernelBuilder("d", TF_NewKernelBuilder("NoOutput", "CPU", NULL, do_nothing, NULL), s);
  TF_RegisterKernelBuilder("e", TF_NewAsyncKernelBuilder("Later", "CPU", NULL, start_later, NULL), s);
  TFE_Context* context = new_context(0);
  CHECK(!execute(op_on(context, "NoKernel", NULL, NULL))), EXPECT(TF_NOT_FOUND);
  CHECK(!execute(op_on(context, "NoNode", NULL, NULL))), EXPECT_NAMING(TF_DATA_LOSS, "no node");
  CHECK(!execute(op_on(context, "NoCall", NULL, NULL))), EXPECT_NAMING(TF_INTERNAL, "no call");
  CHECK_TENSOR(value_of(execute(op_on(context, "Later", NULL, NULL))), "float[] 8");
  TF_JoinThread(later.thread);
  if (on_headrace()) {
    CHECK(!execute(op_on(context, "NoOutput", NULL, NULL))), EXPECT(TF_INTERNAL);
    TF_RegisterKernelBuilder("g", TF_NewKernelBuilder("NoKernel", "CPU", NULL, NULL, NULL), s), EXPECT(TF_INVALID_ARGUMENT);
    TF_RegisterKernelBuilder("f", TF_NewKernelBuilder("Neg", "CPU", NULL, do_nothing, NULL), s), EXPECT(TF_UNIMPLEMENTED);
  }
  TFE_DeleteContext(context);
}

static void k6_a_library_of_kernels(void) {
  TF_DeletePluggableDeviceLibraryHandle(TF_LoadPluggableDeviceLibrary(data_path("scaling.so"), s));
  OK();
  TFE_Context* context = new_context(0);
  TFE_TensorHandle* m = handle_of(matrix(1, 2, 3, 4));
  CHECK_TENSOR(value_of(execute(op_on(context, "ScaleBy", m, NULL))), "float[2,2] 2 4 6 8");
  TFE_DeleteTensorHandle(m);
  TFE_DeleteContext(context);
}
