// Loads a SavedModel and runs it on one row of numbers, through TensorFlow's C API.
//
//     headrace capi install ~/tf
//     export PKG_CONFIG_PATH=~/tf/lib/pkgconfig LD_LIBRARY_PATH=~/tf/lib
//     cc run_saved_model.c $(pkg-config --cflags --libs tensorflow) -o run_saved_model
//     ./run_saved_model FOLDER serving_default_x StatefulPartitionedCall 1 2 3
//
// The two names are those of the nodes that take the input and give the output, both float32.
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

static void stop_on_error(const TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static TF_Output first_output(TF_Graph* graph, const char* name) {
  TF_Output output = {TF_GraphOperationByName(graph, name), 0};
  if (output.oper) return output;
  fprintf(stderr, "the model has no node named %s\n", name);
  exit(1);
}

int main(int count, char** arguments) {
  if (count < 5) {
    fprintf(stderr, "usage: %s FOLDER INPUT OUTPUT NUMBER...\n", arguments[0]);
    return 2;
  }
  const char* tags[] = {"serve"};
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, arguments[1], tags, 1, graph, NULL, status);
  stop_on_error(status);

  const int64_t dims[] = {1, count - 4};
  TF_Tensor* row = TF_AllocateTensor(TF_FLOAT, dims, 2, dims[1] * sizeof(float));
  for (int index = 0; index < dims[1]; index++)
    ((float*)TF_TensorData(row))[index] = strtof(arguments[4 + index], NULL);

  TF_Output input = first_output(graph, arguments[2]), output = first_output(graph, arguments[3]);
  TF_Tensor* result = NULL;
  TF_SessionRun(session, NULL, &input, &row, 1, &output, &result, 1, NULL, 0, NULL, status);
  stop_on_error(status);
  if (TF_TensorType(result) != TF_FLOAT) {
    fprintf(stderr, "the output is not float32\n");
    return 1;
  }
  for (int64_t index = 0; index < TF_TensorElementCount(result); index++)
    printf("%g\n", ((const float*)TF_TensorData(result))[index]);

  TF_DeleteTensor(result);
  TF_DeleteTensor(row);
  TF_CloseSession(session, status);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
