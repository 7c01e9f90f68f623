// Short forms for the tests of eager execution.
#ifndef EAGER_HELPERS_H_
#define EAGER_HELPERS_H_

#include "check.h"
#include "tensorflow/c/eager/c_api.h"

#define CPU0 "/job:localhost/replica:0/task:0/device:CPU:0"
#define CPU1 "/job:localhost/replica:0/task:0/device:CPU:1"

// It has the devices CPU:0 and CPU:1.
static inline TFE_Context* new_context(int is_asynchronous) {
  const char two_cpus[] = "\x0a\x07\x0a\x03" "CPU" "\x10\x02";
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetAsync(options, is_asynchronous);
  TFE_ContextOptionsSetConfig(options, two_cpus, sizeof two_cpus - 1, s);
  TFE_Context* context = TFE_NewContext(options, s);
  OK();
  TFE_DeleteContextOptions(options);
  return context;
}

// It deletes the tensor.
static inline TFE_TensorHandle* handle_of(TF_Tensor* tensor) {
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, s);
  OK();
  TF_DeleteTensor(tensor);
  return handle;
}

// It deletes the handle.
static inline TF_Tensor* value_of(TFE_TensorHandle* handle) {
  TF_Tensor* tensor = handle ? TFE_TensorHandleResolve(handle, s) : NULL;
  TFE_DeleteTensorHandle(handle);
  return tensor;
}

// Either input may be null.
static inline TFE_Op* op_on(TFE_Context* context, const char* name, TFE_TensorHandle* x, TFE_TensorHandle* y) {
  TFE_Op* op = TFE_NewOp(context, name, s);
  if (x) TFE_OpAddInput(op, x, s);
  if (y) TFE_OpAddInput(op, y, s);
  OK();
  return op;
}

// The only output, or null. It deletes the op.
static inline TFE_TensorHandle* execute(TFE_Op* op) {
  TFE_TensorHandle* result = NULL;
  int count = 1;
  TFE_Execute(op, &result, &count, s);
  TFE_DeleteOp(op);
  return TF_GetCode(s) == TF_OK && count ? result : NULL;
}

#endif
