// A library with one op, ScaleBy, and its kernel for floats. It is both C and C++.
#include <stdlib.h>

#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

static void same_shape(TF_ShapeInferenceContext* context, TF_Status* status) {
  TF_ShapeHandle* shape = TF_NewShapeHandle();
  TF_ShapeInferenceContextGetInput(context, 0, shape, status);
  TF_ShapeInferenceContextSetOutput(context, 0, shape, status);
  TF_DeleteShapeHandle(shape);
}

static void* create(TF_OpKernelConstruction* node) {
  TF_Status* status = TF_NewStatus();
  float* factor = (float*)malloc(sizeof(float));
  TF_OpKernelConstruction_GetAttrFloat(node, "factor", factor, status);
  TF_DeleteStatus(status);
  return factor;
}

static void compute(void* factor, TF_OpKernelContext* call) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor* x;
  int64_t dims[8];
  TF_GetInput(call, 0, &x, status);
  for (int axis = 0; axis < TF_NumDims(x); axis++) dims[axis] = TF_Dim(x, axis);
  TF_Tensor* y = TF_AllocateOutput(call, 0, TF_FLOAT, dims, TF_NumDims(x), TF_TensorByteSize(x), status);
  for (int64_t index = 0; index < TF_TensorElementCount(x); index++)
    ((float*)TF_TensorData(y))[index] = ((float*)TF_TensorData(x))[index] * *(float*)factor;
  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
  TF_DeleteStatus(status);
}

__attribute__((constructor)) static void add_op(void) {
  TF_Status* status = TF_NewStatus();
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder("ScaleBy");
  TF_OpDefinitionBuilderAddInput(op, "x: float");
  TF_OpDefinitionBuilderAddOutput(op, "y: float");
  TF_OpDefinitionBuilderAddAttr(op, "factor: float = 2");
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, same_shape);
  TF_RegisterOpDefinition(op, status);
  TF_DeleteStatus(status);
}

void TF_InitKernel(void) {
  TF_Status* status = TF_NewStatus();
  TF_RegisterKernelBuilder("ScaleBy", TF_NewKernelBuilder("ScaleBy", "CPU", create, compute, free), status);
  TF_DeleteStatus(status);
}
