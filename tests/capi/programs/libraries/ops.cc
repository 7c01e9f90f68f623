// A library that adds one op while it is being loaded.
#include "tensorflow/c/ops.h"

__attribute__((constructor)) static void add_op(void) {
  TF_Status* status = TF_NewStatus();
  TF_OpDefinitionBuilder* builder = TF_NewOpDefinitionBuilder("FromALibrary");
  TF_OpDefinitionBuilderAddInput(builder, "x: float");
  TF_RegisterOpDefinition(builder, status);
  TF_DeleteStatus(status);
}
