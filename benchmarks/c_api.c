// What benchmarks/c_api.py times. It prints the monotonic clock at the first result, the median
// seconds of a steady call, and then the result.
//
//     c_api SECONDS                                     one eager AddV2, from TFE_NewOp to deletion
//     c_api SECONDS MODEL.pb VALUES INPUT OUTPUT DIM... TF_SessionRun on these float32 values
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

enum { MOST_CALLS = 1 << 20, WARM_UP_CALLS = 5 };

static TF_Status* status;
static TF_Session* session;
static TF_Output input, output;
static TF_Tensor *fed, *result;
static TFE_Context* context;
static TFE_TensorHandle *operand, *sum;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static void check(void) {
  if (TF_GetCode(status) != TF_OK) fprintf(stderr, "%s\n", TF_Message(status)), exit(1);
}

static TF_Buffer contents(const char* path) {
  FILE* file = fopen(path, "rb");
  if (!file) perror(path), exit(1);
  fseek(file, 0, SEEK_END);
  size_t length = ftell(file);
  void* data = malloc(length);
  rewind(file);
  return (TF_Buffer){data, fread(data, 1, length, file), NULL};
}

static void run_session(void) {
  TF_DeleteTensor(result);
  TF_SessionRun(session, NULL, &input, &fed, 1, &output, &result, 1, NULL, 0, NULL, status);
}

static void execute_op(void) {
  int count = 1;
  TFE_DeleteTensorHandle(sum);
  TFE_Op* op = TFE_NewOp(context, "AddV2", status);
  TFE_OpAddInput(op, operand, status);
  TFE_OpAddInput(op, operand, status);
  TFE_Execute(op, &sum, &count, status);
  TFE_DeleteOp(op);
}

static void prepare_session(int rank, char** arguments) {
  TF_Buffer model = contents(arguments[0]), values = contents(arguments[1]);
  TF_Graph* graph = TF_NewGraph();
  TF_GraphImportGraphDef(graph, &model, TF_NewImportGraphDefOptions(), status);
  check();
  session = TF_NewSession(graph, TF_NewSessionOptions(), status);
  input = (TF_Output){TF_GraphOperationByName(graph, arguments[2]), 0};
  output = (TF_Output){TF_GraphOperationByName(graph, arguments[3]), 0};
  int64_t dims[rank];
  for (int axis = 0; axis < rank; axis++) dims[axis] = atoll(arguments[4 + axis]);
  fed = TF_AllocateTensor(TF_FLOAT, dims, rank, values.length);
  memcpy(TF_TensorData(fed), values.data, values.length);
}

static void prepare_op(void) {
  const float values[] = {1, 2, 3, 4};
  fed = TF_AllocateTensor(TF_FLOAT, (int64_t[]){4}, 1, sizeof values);
  memcpy(TF_TensorData(fed), values, sizeof values);
  context = TFE_NewContext(TFE_NewContextOptions(), status);
  operand = TFE_NewTensorHandle(fed, status);
}

static int by_size(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int count, char** arguments) {
  static double times[MOST_CALLS];
  void (*call)(void) = count > 2 ? run_session : execute_op;
  double seconds = atof(arguments[1]);
  status = TF_NewStatus();
  if (count > 2) prepare_session(count - 6, arguments + 2);
  else prepare_op();
  check();
  call();
  check();
  printf("%.6f\n", now());
  int calls = 0;
  for (int round = 0; seconds && round < WARM_UP_CALLS; round++) call();
  for (double start = now(), last = start; last - start < seconds && calls < MOST_CALLS; calls++) {
    call();
    times[calls] = now() - last;
    last += times[calls];
  }
  if (count == 2) result = TFE_TensorHandleResolve(sum, status);
  check();
  qsort(times, calls, sizeof *times, by_size);
  printf("%.9f\n", times[calls / 2]);
  for (int64_t index = 0; index < TF_TensorElementCount(result); index++)
    printf("%.9g\n", ((const float*)TF_TensorData(result))[index]);
  return 0;
}
