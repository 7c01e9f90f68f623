// Starts Python, or joins the one that is running, and finds the binding of each function.
// It uses no Python.h, so building needs none, and one library serves any version of Python.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <wchar.h>

typedef struct { int kind; const char* function; const char* message; int exit_code; } PyStatus;
// PyPreConfig, which has had this layout since Python 3.8, and room for any PyConfig.
typedef struct { int before[7], utf8_mode, dev_mode, allocator, after[22]; } PyPreConfig;
typedef struct { void* room[512]; } PyConfig;
typedef struct {
  void* context;
  void* (*allocate)(void* context, size_t size);
  void (*release)(void* context, void* memory, size_t size);
} PyObjectArenaAllocator;
enum { PY_FILE_INPUT = 257, PY_PLAIN_MALLOC = 3 };

#define PYTHON_FUNCTIONS(X)                                    \
  X(int, Py_IsInitialized, void)                               \
  X(int, PyGILState_Ensure, void)                              \
  X(void, PyGILState_Release, int)                             \
  X(void*, Py_BuildValue, const char*, ...)                    \
  X(void*, PyEval_GetBuiltins, void)                           \
  X(void*, Py_CompileString, const char*, const char*, int)    \
  X(void*, PyEval_EvalCode, void*, void*, void*)               \
  X(void*, PyDict_GetItemString, void*, const char*)           \
  X(void*, PyLong_AsVoidPtr, void*)                            \
  X(const char*, PyBytes_AsString, void*)                      \
  X(void, PyErr_Clear, void)                                   \
  X(void, Py_DecRef, void*)
#define STARTING_FUNCTIONS(X)                                  \
  X(void, PyPreConfig_InitIsolatedConfig, PyPreConfig*)        \
  X(PyStatus, Py_PreInitialize, const PyPreConfig*)            \
  X(void, PyObject_SetArenaAllocator, PyObjectArenaAllocator*) \
  X(wchar_t*, Py_DecodeLocale, const char*, size_t*)           \
  X(void, Py_SetProgramName, const wchar_t*)                   \
  X(void, PyConfig_InitIsolatedConfig, PyConfig*)              \
  X(PyStatus, Py_InitializeFromConfig, const PyConfig*)        \
  X(void*, PyImport_ImportModule, const char*)                 \
  X(void*, PyEval_SaveThread, void)

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
#define FIND(result, name, ...) \
  if (!(python.name = dlsym(library, #name))) return give_up("this Python lacks ", #name);
static struct { PYTHON_FUNCTIONS(DECLARE) STARTING_FUNCTIONS(DECLARE) } python;

typedef void* (*Finder)(const char* module, const char* prototype, TF_Status* status);
static Finder finder;
static char* start_error;  // Why nothing can run. It is set once.
static bool is_our_python;

static void give_up(const char* cause, const char* detail) {
  char *text, *none = NULL;
  if (asprintf(&text, "%s%s", cause, detail ? detail : "") < 0) text = strdup("out of memory");
  if (!__atomic_compare_exchange_n(&start_error, &none, text, false, __ATOMIC_RELEASE,
                                   __ATOMIC_RELAXED))
    free(text);
}

static void* allocate_frames(void* context, size_t size) { return calloc(1, size); }
static void release_frames(void* context, void* memory, size_t size) { free(memory); }

// Isolated: the host's PYTHONHOME, locale, streams and signals are neither used nor changed.
static void start_own_python(void* library) {
  STARTING_FUNCTIONS(FIND)
  PyPreConfig early;
  PyConfig config;
  python.PyPreConfig_InitIsolatedConfig(&early);
  early.utf8_mode = 1;
  // Python maps the memory for its small objects and its frames. LeakSanitizer does not search
  // that, and would call all that they point to lost, such as the locals of a waiting thread.
  bool seeks_leaks = dlsym(RTLD_DEFAULT, "__lsan_do_leak_check");
  if (seeks_leaks) early.allocator = PY_PLAIN_MALLOC;
  PyStatus status = python.Py_PreInitialize(&early);
  if (!status.kind) {
    PyObjectArenaAllocator plain = {NULL, allocate_frames, release_frames};
    if (seeks_leaks) python.PyObject_SetArenaAllocator(&plain);
    static wchar_t* volatile name;  // It must outlive Python.
    python.Py_SetProgramName(name = python.Py_DecodeLocale(PYTHON, NULL));
    python.PyConfig_InitIsolatedConfig(&config);
  }
  // The first import of this module takes over SIGINT, whatever the configuration says.
  struct sigaction before;
  sigaction(SIGINT, NULL, &before);
  if (!status.kind) status = python.Py_InitializeFromConfig(&config);
  if (status.kind) return give_up("Python cannot start: ", status.message);
  python.Py_DecRef(python.PyImport_ImportModule("_signal"));
  sigaction(SIGINT, &before, NULL);
  is_our_python = true;
  // It is never finalised: the host's static destructors may still call, in any order.
  python.PyEval_SaveThread();
}

static void find_python(void) {
  void* library = RTLD_DEFAULT;
  int (*is_running)(void) = dlsym(library, "Py_IsInitialized");
  if (!(is_running && is_running()) && !(library = dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL)))
    return give_up("the libpython that this library was built for is gone. Install it, or run "
                   "`headrace capi install` again: ", dlerror());
  PYTHON_FUNCTIONS(FIND)
  if (!python.Py_IsInitialized()) start_own_python(library);
}

// No lock of ours is held here: a caller may hold the GIL, and this needs it. It can run twice.
static void run_bootstrap(void) {
  Dl_info self;
  void* library = dladdr(BOOTSTRAP, &self) ? dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!library) return give_up("the library cannot find itself: ", dlerror());
  int state = python.PyGILState_Ensure();
  void* names = python.Py_BuildValue("{sOsKsi}", "__builtins__", python.PyEval_GetBuiltins(),
                                     "library", (unsigned long long)(uintptr_t)library,
                                     "is_ours", (int)is_our_python);
  void* code = names ? python.Py_CompileString(BOOTSTRAP, "<headrace>", PY_FILE_INPUT) : NULL;
  if (code) python.Py_DecRef(python.PyEval_EvalCode(code, names, names));
  python.PyErr_Clear();
  void* address = code ? python.PyDict_GetItemString(names, "address") : NULL;
  void* error = code ? python.PyDict_GetItemString(names, "error") : NULL;
  if (address) __atomic_store_n(&finder, (Finder)python.PyLong_AsVoidPtr(address), __ATOMIC_RELEASE);
  else give_up(error ? python.PyBytes_AsString(error) : "Headrace cannot start", NULL);
  python.Py_DecRef(code);
  python.Py_DecRef(names);
  python.PyGILState_Release(state);
}

static bool has_python_ended(TF_Status* status) {
  if (python.Py_IsInitialized()) return false;
  TF_SetStatus(status, TF_FAILED_PRECONDITION, "the Python of this process has ended");
  return true;
}

static void* first_binding(const char* module, const char* prototype, TF_Status* status) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_python);
  if (!__atomic_load_n(&start_error, __ATOMIC_ACQUIRE)) {
    if (has_python_ended(status)) return NULL;
    if (!__atomic_load_n(&finder, __ATOMIC_ACQUIRE)) run_bootstrap();
  }
  Finder find = __atomic_load_n(&finder, __ATOMIC_ACQUIRE);
  if (find) return find(module, prototype, status);
  TF_SetStatus(status, TF_FAILED_PRECONDITION, start_error);
  return NULL;
}

// What a trampoline calls, with the status set to OK; or NULL, with the reason in the status.
static __attribute__((noinline)) void* find_binding(void** slot, const char* module,
                                                    const char* prototype, TF_Status* status) {
  TF_SetStatus(status, TF_OK, NULL);
  void* binding = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
  if (binding) return has_python_ended(status) ? NULL : binding;
  if ((binding = first_binding(module, prototype, status)))
    __atomic_store_n(slot, binding, __ATOMIC_RELEASE);
  return binding;
}

const char* TF_Version(void) { return TENSORFLOW_VERSION; }
