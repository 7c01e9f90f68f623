// Behaviours D, for extensions.cc. The device wraps ordinary handles, and prints what it is asked.

#define CUSTOM0 "/job:localhost/replica:0/task:0/device:CUSTOM:0"
#define CUSTOM1 "/job:localhost/replica:0/task:0/device:CUSTOM:1"

typedef struct { const char* name; bool is_strict; int deletions; } Logger;
static int live_data;

static int wrapped_rank(void* data, TF_Status* status) { return TFE_TensorHandleNumDims((TFE_TensorHandle*)data, status); }

static int64_t wrapped_dim(void* data, int index, TF_Status* status) {
  return TFE_TensorHandleDim((TFE_TensorHandle*)data, index, status);
}

static void release_wrapped(void* data) { live_data--, TFE_DeleteTensorHandle((TFE_TensorHandle*)data); }

static TFE_TensorHandle* wrap(TFE_Context* context, const char* name, TFE_TensorHandle* inner, TF_Status* status) {
  TFE_CustomDeviceTensorHandle methods = {TFE_CUSTOM_DEVICE_VERSION, wrapped_rank, wrapped_dim, release_wrapped, NULL};
  live_data++;
  return TFE_NewCustomDeviceTensorHandle(context, name, TFE_TensorHandleDataType(inner), inner, methods, status);
}

static TFE_TensorHandle* unwrap(TFE_TensorHandle* handle, TF_Status* status) {
  bool is_wrapped = strstr(TFE_TensorHandleDeviceName(handle, status), "CUSTOM");
  return is_wrapped ? (TFE_TensorHandle*)TFE_TensorHandleDevicePointer(handle, status) : handle;
}

static TFE_TensorHandle* copy_in(TFE_Context* context, TFE_TensorHandle* handle, TF_Status* status, void* info) {
  puts("copy in");
  return wrap(context, ((Logger*)info)->name, TFE_TensorHandleCopySharingTensor(handle, status), status);
}

static TFE_TensorHandle* copy_out(TFE_Context* context, TFE_TensorHandle* handle, const char* target,
                                  TF_Status* status, void* info) {
  printf("copy out to %s\n", target);
  if (((Logger*)info)->is_strict) return TF_SetStatus(status, TF_PERMISSION_DENIED, "it stays here"), (TFE_TensorHandle*)NULL;
  return TFE_TensorHandleCopyToDevice(unwrap(handle, status), context, target, status);
}

static void log_and_execute(const TFE_Op* given, int* count, TFE_TensorHandle** outputs, TF_Status* status, void* info) {
  const char *name = TFE_OpGetName(given, status), *device = TFE_OpGetDevice(given, status);
  printf("execute %s, asked for \"%s\"\n", name, device);
  if (((Logger*)info)->is_strict && !*device) return TF_SetStatus(status, TF_ABORTED, "place it");
  TFE_Context* context = TFE_OpGetContext(given, status);
  TFE_Op* op = TFE_NewOp(context, name, status);
  TFE_OpAddAttrs(op, TFE_OpGetAttrs(given));
  TFE_OpSetDevice(op, CPU0, status);
  for (int index = 0; index < TFE_OpGetFlatInputCount(given, status); index++)
    TFE_OpAddInput(op, unwrap(TFE_OpGetFlatInput(given, index, status), status), status);
  TFE_Execute(op, outputs, count, status);
  TFE_DeleteOp(op);
  for (int index = 0; TF_GetCode(status) == TF_OK && index < *count; index++)
    outputs[index] = wrap(context, ((Logger*)info)->name, outputs[index], status);
}

static void delete_logger(void* info) { ((Logger*)info)->deletions++; }

static TFE_TensorHandle* pack_last(TFE_Context* context, TFE_TensorHandle** handles, int count, TF_Status* status, void*  info) {
  return TFE_TensorHandleCopySharingTensor(handles[count - 1], status);
}

static bool only_products(const TFE_Op* op, TF_Status* status) { return !strcmp(TFE_OpGetName(op, status), "MatMul"); }

static void add_logger(TFE_Context* context, Logger* logger, bool is_choosy) {
  TFE_CustomDevice device = {TFE_CUSTOM_DEVICE_VERSION, copy_in, copy_out, log_and_execute, delete_logger, NULL, NULL};
  if (is_choosy) device.pack = pack_last, device.shall_pin_to_this_device = only_products;
  TFE_RegisterCustomDevice(context, device, logger->name, logger, s);
}

static TFE_Op* placed(TFE_Op* op, const char* device) { return TFE_OpSetDevice(op, device, s), op; }

static void d1_d8_registration(void) {
  TFE_Context *context = new_context(0), *other = new_context(0);
  Logger loggers[] = {{CUSTOM0, 0, 0}, {"/device:CUSTOM:0", 0, 0}, {CUSTOM0, 0, 0}, {CPU0, 0, 0}};
  const TF_Code codes[] = {TF_OK, TF_INVALID_ARGUMENT, TF_ALREADY_EXISTS, TF_ALREADY_EXISTS};
  for (int index = 0; index < COUNT(loggers); index++) {
    add_logger(context, loggers + index, false);
    EXPECT(codes[index]);
    CHECK(loggers[index].deletions == !!index);
  }
  CHECK(TFE_IsCustomDevice(context, CUSTOM0) && !TFE_IsCustomDevice(context, CPU0) && !TFE_IsCustomDevice(other, CUSTOM0));
  CHECK(!wrap(context, CUSTOM1, handle_of(int_scalar(1)), s));
  EXPECT(TF_INVALID_ARGUMENT);
  CHECK(live_data == 0);
  TFE_DeleteContext(context);
  TFE_DeleteContext(other);
  CHECK(loggers[0].deletions == 1);
}

static void d2_to_d6_copies_and_ops(void) {
  TFE_Context* context = new_context(0);
  Logger easy = {CUSTOM0, false, 0}, strict = {CUSTOM1, true, 0};
  add_logger(context, &easy, false);
  add_logger(context, &strict, false);
  TFE_TensorHandle* m = handle_of(matrix(1, 2, 3, 4));
  TFE_TensorHandle *x = TFE_TensorHandleCopyToDevice(m, context, CUSTOM0, s), *y = TFE_TensorHandleCopyToDevice(m, context, CUSTOM1, s);
  CHECK_TEXT(TFE_TensorHandleDeviceName(x, s), CUSTOM0);
  CHECK_TEXT(TFE_TensorHandleBackingDeviceName(x, s), CUSTOM0);
  CHECK(TFE_TensorHandleNumDims(x, s) == 2 && TFE_TensorHandleNumElements(x, s) == 4);
  CHECK_TENSOR(value_of(TFE_TensorHandleCopyToDevice(x, context, CPU1, s)), "float[2,2] 1 2 3 4");
  CHECK(!TFE_TensorHandleCopyToDevice(y, context, CPU0, s));
  EXPECT_NAMING(TF_PERMISSION_DENIED, "it stays here");

  CHECK_TENSOR(value_of(execute(placed(op_on(context, "MatMul", m, m), CUSTOM0))), "float[2,2] 7 10 15 22");
  CHECK_TENSOR(value_of(execute(op_on(context, "MatMul", m, x))), "float[2,2] 7 10 15 22");
  TFE_Op* op = placed(op_on(context, "MatMul", NULL, NULL), CUSTOM0);
  TFE_OpReset(op, "Neg", CPU0, s);
  TFE_OpAddInput(op, x, s);
  CHECK_TENSOR(value_of(execute(op)), "float[2,2] -1 -2 -3 -4");
  CHECK(!execute(op_on(context, "Neg", y, NULL)));
  EXPECT_NAMING(TF_ABORTED, "place it");
  CHECK(!execute(op_on(context, "MatMul", x, y)));
  CHECK(strstr(TF_Message(s), CUSTOM0));
  EXPECT_NAMING(TF_INVALID_ARGUMENT, CUSTOM1);
  CHECK(!execute(placed(op_on(context, "Neg", y, NULL), CPU0)));
  EXPECT(TF_PERMISSION_DENIED);
  TFE_TensorHandle* both[] = {x, x};
  int count = 2;
  CHECK(!TFE_CreatePackedTensorHandle(context, both, &count, s));
  EXPECT(TF_UNIMPLEMENTED);
  TFE_DeleteTensorHandle(m);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteTensorHandle(y);
  CHECK(live_data == 0);
  TFE_DeleteContext(context);
}

static void d7_variables_asynchronously(void) {
  TFE_Context* context = new_context(1);
  Logger logger = {CUSTOM0, false, 0};
  add_logger(context, &logger, false);
  TFE_Op* op = placed(op_on(context, "VarHandleOp", NULL, NULL), CUSTOM0);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", NULL, 0, s);
  TFE_TensorHandle *variable = execute(op), *value = handle_of(float_scalar(111));
  execute(placed(op_on(context, "AssignVariableOp", variable, value), CUSTOM0));
  TFE_OpSetAttrType(op = op_on(context, "ReadVariableOp", variable, NULL), "dtype", TF_FLOAT);
  TFE_TensorHandle* read = execute(op);
  CHECK_TEXT(TFE_TensorHandleBackingDeviceName(read, s), CUSTOM0);
  CHECK_TENSOR(value_of(read), "float[] 111");
  execute(placed(op_on(context, "DestroyResourceOp", variable, NULL), CUSTOM0));
  OK();
  TFE_DeleteTensorHandle(variable);
  TFE_DeleteTensorHandle(value);
  TFE_DeleteContext(context);
  CHECK(live_data == 0);
}

static void d8_packing_and_pinning(void) {
  TFE_Context* context = new_context(0);
  Logger logger = {CUSTOM0, false, 0};
  add_logger(context, &logger, true);
  TFE_TensorHandle* m = handle_of(matrix(1, 2, 3, 4));
  TFE_TensorHandle *x = TFE_TensorHandleCopyToDevice(m, context, CUSTOM0, s), *both[] = {m, x};
  int count = 2;
  CHECK_TENSOR(value_of(TFE_CreatePackedTensorHandle(context, both, &count, s)), "float[2,2] 1 2 3 4");
  for (int is_placed = 0; is_placed < 2; is_placed++) {
    SHOW_TENSOR(value_of(execute(placed(op_on(context, "MatMul", x, x), is_placed ? CPU0 : ""))));
    SHOW_TENSOR(value_of(execute(placed(op_on(context, "Neg", x, NULL), is_placed ? CPU0 : ""))));
  }
  TFE_DeleteTensorHandle(m);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteContext(context);
}
