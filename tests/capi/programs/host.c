// What a host program counts on: threads, its own signals and locale, flat memory and a clean exit.
#include <locale.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "eager_helpers.h"
#include "graph_helpers.h"

enum { THREADS = 4 };

// Each thread starts the library, builds on the one graph and runs it in the one session.
static pthread_barrier_t barrier;
static TF_Session* shared_session;
static TFE_Context* shared_context;
static TF_Output shared_feed, shared_square;

static void* work(void* number) {
  TF_Status* status = TF_NewStatus();
  intptr_t wrong = 0;
  pthread_barrier_wait(&barrier);
  TF_DeleteGraph(TF_NewGraph());
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  for (int round = 0; round < 60; round++) {
    const float x = (float)((intptr_t)number * 100 + round);
    TF_Output wanted = shared_square;
    if (round % 20 == 0) {
      char name[32];
      sprintf(name, "node_%d", (int)x);
      wanted.oper = TF_FinishOperation(start("Identity", name, shared_square, NONE), status);
    }
    TF_Tensor *given = matrix(x, 0, 0, 1), *result = NULL;
    TF_SessionRun(shared_session, NULL, &shared_feed, &given, 1, &wanted, &result, 1, NULL, 0, NULL, status);
    wrong += !result || *(float*)TF_TensorData(result) != x * x;
    TF_DeleteTensor(result);
    TFE_TensorHandle *handle = TFE_NewTensorHandle(given, status), *negated = NULL;
    TFE_Op* op = TFE_NewOp(shared_context, "Neg", status);
    int count = 1;
    TFE_OpAddInput(op, handle, status);
    TFE_Execute(op, &negated, &count, status);
    result = TFE_TensorHandleResolve(negated, status);
    wrong += !result || *(float*)TF_TensorData(result) != -x;
    TFE_DeleteOp(op), TFE_DeleteTensorHandle(handle), TFE_DeleteTensorHandle(negated);
    TF_DeleteTensor(result), TF_DeleteTensor(given);
  }
  TF_DeleteStatus(status);
  return (void*)wrong;
}

static void threads_call_at_once(void) {
  pthread_t threads[THREADS];
  pthread_barrier_init(&barrier, NULL, THREADS + 1);
  for (intptr_t index = 0; index < THREADS; index++) pthread_create(threads + index, NULL, work, (void*)index);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  g = TF_NewGraph();
  shared_feed = feed("x", TF_FLOAT);
  shared_square = add("MatMul", "square", shared_feed, shared_feed);
  shared_session = new_session();
  shared_context = new_context(0);
  pthread_barrier_wait(&barrier);
  for (int index = 0; index < THREADS; index++) {
    void* wrong;
    pthread_join(threads[index], &wrong);
    CHECK(!wrong);
  }
  CHECK(count_nodes() == 2 + 3 * THREADS);
  TF_DeleteGraph(g);
}

static struct sigaction first_actions[32];

static void signals_and_the_locale_are_left_alone(void) {
  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    CHECK(action.sa_handler == first_actions[number].sa_handler);
  }
  CHECK_TEXT(setlocale(LC_ALL, NULL), "C");
  CHECK(!getenv("LC_CTYPE"));
}

static void one_round(int round) {
  const int64_t count = 1;
  TF_Tensor* text = TF_AllocateTensor(TF_STRING, &count, 1, sizeof(TF_TString));
  TF_StringInit((TF_TString*)TF_TensorData(text));
  TF_StringCopy((TF_TString*)TF_TensorData(text), "a text that is too long for the small form", 42);
  char name[32];
  sprintf(name, "x%d", round);
  g = TF_NewGraph();
  TF_Output x = feed(name, TF_STRING), y = add("Identity", "y", x, NONE);
  TF_Function* function = TF_GraphToFunction(g, name, 0, -1, NULL, 1, &x, 1, &y, NULL, NULL, NULL, s);
  CHECK_TEXT(TF_OperationName(x.oper), name);
  CHECK(!TF_FinishOperation(start("Neg", "bad", x, NONE), s));
  EXPECT(TF_INVALID_ARGUMENT);
  TF_Tensor* result = fetch_fed(y, x, text, NONE, NULL);
  TF_DeleteBuffer(graph_def());
  TF_DeleteGraph(g);
  TFE_Context* context = new_context(0);
  TFE_ContextAddFunction(context, function, s);
  TFE_TensorHandle* handle = handle_of(result);
  CHECK_TENSOR(value_of(execute(op_on(context, "StringLength", handle, NULL))), "int[1] 42");
  TF_DeleteTensor(value_of(execute(op_on(context, name, handle, NULL))));
  TF_DeleteTensor(fetch_in(shared_session, shared_square, shared_feed, matrix(1, 2, 3, 4), NONE, NULL));
  TFE_Op* ops[] = {op_on(shared_context, "StringLength", handle, NULL), op_on(shared_context, "StringLength", handle, NULL)};
  TFE_DeleteTensorHandle(handle);
  CHECK_TENSOR(value_of(execute(ops[1])), "int[1] 42");
  TFE_DeleteOp(ops[0]), TF_DeleteFunction(function), TFE_DeleteContext(context);
}

// The least that is in use over some rounds, which leaves out garbage that is not yet collected.
static double least_bytes(int first, int last) {
  double least = 1e300;
  for (int round = first; round < last; round++) {
    one_round(round);
    if (round % 4) continue;
    struct mallinfo2 use = mallinfo2();
    if (use.uordblks + use.hblkhd < least) least = (double)(use.uordblks + use.hblkhd);
  }
  return least;
}

static double resident_bytes(void) {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return (double)pages * sysconf(_SC_PAGESIZE);
}

// ROUNDS makes it longer. Python's small objects show only in the resident size.
static void memory_stays_flat(void) {
  if (!on_headrace()) return;
  int rounds = getenv("ROUNDS") ? atoi(getenv("ROUNDS")) : 600, part = rounds < 9000 ? rounds / 3 : 3000;
  least_bytes(0, part);
  double allocated = least_bytes(part, 2 * part), resident = resident_bytes();
  least_bytes(2 * part, rounds - part);
  if (getenv("ROUNDS")) printf("from %.0f bytes allocated, %.0f resident; ", allocated, resident);
  allocated = least_bytes(rounds - part, rounds) - allocated;
  resident = resident_bytes() - resident;
  if (getenv("ROUNDS")) printf("growth: %.0f bytes allocated, %.0f resident\n", allocated, resident);
  CHECK(getenv("ASAN_OPTIONS") || (allocated < (rounds < 9000 ? 100e3 : 1e6) && resident < 4e6));
}

// As the destructors of a C++ program's globals do, after those of every library.
static void use_at_exit(void) {
  s = TF_NewStatus();
  TF_Tensor* square = fetch_in(shared_session, shared_square, shared_feed, matrix(1, 2, 3, 4), NONE, NULL);
  if (strcmp(text_of(square), "float[2,2] 7 10 15 22")) _exit(3);
  end_session(shared_session);
  TFE_DeleteContext(shared_context);
  TF_DeleteStatus(s);
}

int main(int count, char** arguments) {
  begin(count, arguments);
  for (int number = 1; number < 32; number++) sigaction(number, NULL, first_actions + number);
  if (on_headrace()) atexit(use_at_exit);
  RUN(threads_call_at_once);
  RUN(signals_and_the_locale_are_left_alone);
  RUN(memory_stays_flat);
  return end();
}
