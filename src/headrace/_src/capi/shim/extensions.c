// What the experimental headers need no Python for.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

char* headrace_copy_text(const char* data, size_t length) {
  char* copy = calloc(length + 1, 1);
  return copy ? memcpy(copy, data, length) : NULL;
}

// The library's own Python is never finalised, so it runs no exit handlers.
static bool is_our_python;
void headrace_at_exit(void (*work)(void)) {
  if (is_our_python) atexit(work);
}

// Each pair of these types shares its handles.
const TFE_OpAttrs* TFE_OpGetAttrs(const TFE_Op* op) { return (const TFE_OpAttrs*)op; }

TF_AbstractTensor* TF_CreateAbstractTensorFromEagerTensor(TFE_TensorHandle* handle,
                                                          TF_Status* status) {
  return headrace_is_eager(handle, status) ? (TF_AbstractTensor*)handle : NULL;
}

TFE_TensorHandle* TF_AbstractTensorGetEagerTensor(TF_AbstractTensor* tensor, TF_Status* status) {
  return headrace_is_eager((TFE_TensorHandle*)tensor, status) ? (TFE_TensorHandle*)tensor : NULL;
}

void TFE_CallDLManagedTensorDeleter(void* managed) {
  struct {
    void* data;
    int32_t device[2], rank, dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
    void* owner;
    void (*deleter)(void* self);
  }* tensor = managed;
  if (tensor && tensor->deleter) tensor->deleter(tensor);
}

uint64_t TF_NowNanos(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

uint64_t TF_NowMicros(void) { return TF_NowNanos() / 1000; }
uint64_t TF_NowSeconds(void) { return TF_NowNanos() / 1000000000; }

struct TF_Thread {
  pthread_t id;
  void (*work)(void*);
  void* argument;
  char name[16];  // Linux takes no longer one.
};

void TF_DefaultThreadOptions(TF_ThreadOptions* options) {
  if (options) *options = (TF_ThreadOptions){.numa_node = -1};
}

static void* run_thread(void* given) {
  TF_Thread* thread = given;
  if (*thread->name) pthread_setname_np(pthread_self(), thread->name);
  thread->work(thread->argument);
  return NULL;
}

TF_Thread* TF_StartThread(const TF_ThreadOptions* options, const char* thread_name,
                          void (*work_func)(void*), void* param) {
  TF_Thread* thread = work_func ? malloc(sizeof(TF_Thread)) : NULL;
  if (!thread) return NULL;
  *thread = (TF_Thread){.work = work_func, .argument = param};
  snprintf(thread->name, sizeof thread->name, "%.15s", thread_name ? thread_name : "");
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (options && options->stack_size) pthread_attr_setstacksize(&attributes, options->stack_size);
  if (options && options->guard_size) pthread_attr_setguardsize(&attributes, options->guard_size);
  int failure = pthread_create(&thread->id, &attributes, run_thread, thread);
  pthread_attr_destroy(&attributes);
  if (failure) free(thread);
  return failure ? NULL : thread;
}

void TF_JoinThread(TF_Thread* thread) {
  if (thread) pthread_join(thread->id, NULL);
  free(thread);
}

static void* found_or_refused(void* found, TF_Status* status) {
  const char* cause = found ? NULL : dlerror();
  TF_SetStatus(status, found ? TF_OK : TF_NOT_FOUND, cause ? cause : "the name or handle is null");
  return found;
}

void* TF_LoadSharedLibrary(const char* library_filename, TF_Status* status) {
  return found_or_refused(library_filename ? dlopen(library_filename, RTLD_NOW) : NULL, status);
}

void* TF_GetSymbolFromLibrary(void* handle, const char* symbol_name, TF_Status* status) {
  return found_or_refused(handle && symbol_name ? dlsym(handle, symbol_name) : NULL, status);
}
