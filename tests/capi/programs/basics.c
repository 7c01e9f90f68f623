// Behaviours C1 to C6: statuses, buffers, strings and tensors.
#include "check.h"
// Wrappers include the inline string functions by any of these paths.
#include "tensorflow/core/platform/ctstring_internal.h"
#include "tsl/platform/ctstring.h"
#include "tsl/platform/ctstring_internal.h"

static void add_payload(const char* key, const char* value, void* total) {
  *(int*)total += (int)(strlen(key) * 100 + strlen(value));
}

static void c1_statuses(void) {
  TF_Status* fresh = TF_NewStatus();
  CHECK(TF_GetCode(fresh) == TF_OK && !*TF_Message(fresh));
  for (int code = 1; code <= 16; code++) {
    TF_SetStatus(fresh, (TF_Code)code, "why");
    CHECK((int)TF_GetCode(fresh) == code && !strcmp(TF_Message(fresh), "why"));
  }
  int total = 0;
  TF_SetPayload(fresh, "a", "first");
  TF_SetPayload(fresh, "bb", "two");
  TF_SetPayload(fresh, "a", "1");
  TF_ForEachPayload(fresh, add_payload, &total);
  CHECK(total == 304);
  TF_SetStatus(fresh, TF_OK, "dropped");
  TF_SetPayload(fresh, "a", "1");
  TF_ForEachPayload(fresh, add_payload, &total);
  CHECK(total == 304 && !*TF_Message(fresh));
  for (int number = 0; number < 135; number++) {
    TF_SetStatusFromIOError(fresh, number, "a file");
    printf("errno %d: %d\n", number, TF_GetCode(fresh));
  }
  CHECK(strstr(TF_Message(fresh), "a file"));
  TF_DeleteStatus(fresh);
  CHECK(TF_UNAUTHENTICATED == 16 && TF_DATA_LOSS == 15 && TF_HALF == 19 && TF_UINT64 == 23);
}

static int releases;
static void release(void* data, size_t length, void* argument) { releases += *(int*)argument; }
static char memory[256] __attribute__((aligned(64)));
static int one = 1;

static void c2_a_tensor_wraps_the_callers_memory(void) {
  const int64_t dims[] = {2, 3}, flat[] = {6};
  releases = 0;
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, dims, 2, memory, 24, release, &one);
  CHECK(TF_TensorType(tensor) == TF_FLOAT && TF_NumDims(tensor) == 2 && TF_Dim(tensor, 1) == 3);
  CHECK(TF_TensorElementCount(tensor) == 6 && TF_TensorByteSize(tensor) == 24);
  CHECK(TF_TensorData(tensor) == memory && !releases);
  TF_SetShape(tensor, flat, 1);
  CHECK(TF_NumDims(tensor) == 1 && TF_Dim(tensor, 0) == 6);
  TF_DeleteTensor(tensor);
  CHECK(releases == 1);
  memory[4] = 9;
  tensor = TF_NewTensor(TF_UINT8, flat, 1, memory + 4, 6, release, &one);
  CHECK(releases == 2 && TF_TensorData(tensor) != memory + 4);
  SHOW(TF_TensorMaybeMove(tensor) != NULL);
  CHECK_TENSOR(tensor, "type4[6] 9 0 0 0 0 0");
  tensor = TF_NewTensor(TF_FLOAT, dims, 2, memory, 100, release, &one);
  SHOW(TF_TensorByteSize(tensor));
  TF_DeleteTensor(tensor);
  SHOW(TF_TensorDefaultAlignment());
}

static void c3_short_and_borrowed_memory(void) {
  releases = 0;
  CHECK(!TF_NewTensor(TF_FLOAT, NULL, 0, memory, 0, release, &one));
  SHOW(releases);
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, NULL, 0, memory, 4, release, &one);
  CHECK(!TF_TensorMaybeMove(tensor));
  TF_DeleteTensor(tensor);
  tensor = float_scalar(1);
  SHOW(TF_TensorMaybeMove(tensor) == tensor);
  TF_DeleteTensor(tensor);
  if (on_headrace()) {
    const int64_t negative[] = {-1}, huge[] = {INT64_MAX, 4}, large[] = {1000};
    CHECK(!TF_AllocateTensor(TF_FLOAT, negative, 1, 4) && !TF_AllocateTensor(TF_FLOAT, huge, 2, 4));
    CHECK(!TF_AllocateTensor(TF_FLOAT, large, 1, 4) && !TF_AllocateTensor(TF_FLOAT, NULL, 1, 4));
    CHECK(!TF_AllocateTensor(TF_FLOAT, large, 1, SIZE_MAX) && TF_Dim(NULL, 0) == -1);
  }
}

static void show_string(const TF_TString* text) {
  printf("type %d, size %d, room %d: %.*s\n", TF_StringGetType(text), (int)TF_StringGetSize(text),
         (int)TF_StringGetCapacity(text), (int)TF_StringGetSize(text), TF_StringGetDataPointer(text));
}

static void c4_strings_and_sizes(void) {
  const char* letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  const int sizes[] = {0, 5, 22, 23, 31, 32, 60, 3};
  TF_TString text, other;
  CHECK(sizeof text == 24);
  for (int index = 0; index < COUNT(sizes); index++) {
    TF_StringInit(&text);
    TF_StringCopy(&text, letters, sizes[index]);
    show_string(&text);
    // The inline forms of the headers and the library must agree on the layout.
    CHECK((int)TF_TString_GetSize(&text) == sizes[index]);
    TF_TString_AppendN(&text, letters, 20);
    TF_TString_Init(&other);
    TF_TString_Move(&other, &text);
    CHECK(!memcmp(TF_StringGetDataPointer(&other) + sizes[index], letters, 20));
    TF_StringAssignView(&other, letters, 7);
    CHECK(TF_StringGetDataPointer(&other) == letters);
    show_string(&other);
    TF_StringDealloc(&text);
    TF_StringDealloc(&other);
  }
  for (int type = 0; type <= 33; type++) printf("%d ", (int)TF_DataTypeSize((TF_DataType)type));
  printf("\n");
}

static void c5_a_bitcast_shares_memory(void) {
  const int64_t dims[] = {2, 3}, turned[] = {3, 2};
  TF_Tensor* first = TF_AllocateTensor(TF_UINT64, dims, 2, 48);
  TF_Tensor* second = TF_AllocateTensor(TF_UINT64, NULL, 0, 8);
  CHECK(TF_TensorIsAligned(first));
  TF_TensorBitcastFrom(first, TF_UINT64, second, turned, 2, s);
  OK();
  CHECK(TF_Dim(second, 0) == 3 && TF_TensorData(first) == TF_TensorData(second));
  CHECK(!TF_TensorMaybeMove(first));
  TF_TensorBitcastFrom(first, TF_FLOAT, second, turned, 2, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_TensorBitcastFrom(first, TF_STRING, second, turned, 2, s);
  EXPECT(TF_INVALID_ARGUMENT);
  *(uint64_t*)TF_TensorData(first) = 4;
  TF_DeleteTensor(first);
  CHECK(*(uint64_t*)TF_TensorData(second) == 4);
  TF_DeleteTensor(second);
  first = TF_NewTensor(TF_STRING, NULL, 0, memory + 8, 24, release, &one);
  SHOW(TF_TensorIsAligned(first));
  TF_DeleteTensor(first);
}

static void count_release(void* data, size_t length) { releases += (int)length; }

static void c6_buffers_and_deleting_null(void) {
  TF_Buffer* buffer = TF_NewBufferFromString("abc", 3);
  CHECK(TF_GetBuffer(buffer).length == 3 && !memcmp(TF_GetBuffer(buffer).data, "abc", 3));
  TF_DeleteBuffer(buffer);
  buffer = TF_NewBuffer();
  CHECK(!buffer->data && !buffer->length && !buffer->data_deallocator);
  buffer->data = memory, buffer->length = 7, buffer->data_deallocator = count_release;
  releases = 0;
  TF_DeleteBuffer(buffer);
  CHECK(releases == 7 && *TF_Version());
  TF_DeleteStatus(NULL);
  TF_DeleteBuffer(NULL);
  TF_DeleteTensor(NULL);
  TF_DeleteSessionOptions(NULL);
  TF_DeleteGraph(NULL);
  TF_DeleteImportGraphDefOptions(NULL);
  TF_DeleteImportGraphDefResults(NULL);
  TF_DeleteFunction(NULL);
  TF_DeleteSession(NULL, s);
  OK();
  TF_DeleteDeprecatedSession(NULL, s);
  OK();
  TF_DeleteDeviceList(NULL);
  TF_DeleteLibraryHandle(NULL);
  TF_DeleteApiDefMap(NULL);
  TF_DeleteServer(NULL);
  if (on_headrace()) {
    CHECK(!TF_DeviceListName(NULL, 0, s));
    EXPECT_NAMING(TF_INVALID_ARGUMENT, "TF_DeviceList is null");
  }
}

int main(int count, char** arguments) {
  begin(count, arguments);
  RUN(c1_statuses);
  RUN(c2_a_tensor_wraps_the_callers_memory);
  RUN(c3_short_and_borrowed_memory);
  RUN(c4_strings_and_sizes);
  RUN(c5_a_bitcast_shares_memory);
  RUN(c6_buffers_and_deleting_null);
  return end();
}
