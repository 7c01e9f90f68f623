// What the C tests share. A program prints what it sees, and the two libraries must print the same.
// Everything here is both C and C++.
#ifndef CHECK_H_
#define CHECK_H_

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

static TF_Status* s;
static const char* only_case;

// Behaviours marked [+] are tested inside `if (on_headrace())`, with checks that print nothing.
static inline int on_headrace(void) { return getenv("ON_HEADRACE") != NULL; }

static inline void check(int holds, const char* what, int line) {
  if (!holds) printf("FAILED at line %d: %s (status %d: %s)\n", line, what, TF_GetCode(s), TF_Message(s));
}

static inline void check_code(TF_Code code, const char* part, int line) {
  check(TF_GetCode(s) == code && strstr(TF_Message(s), part), "the code or its message", line);
  TF_SetStatus(s, TF_OK, "");
}

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(condition) check(!!(condition), #condition, __LINE__)
// These look at the status `s`, and clear it.
#define EXPECT(code) check_code(code, "", __LINE__)
#define EXPECT_NAMING(code, part) check_code(code, part, __LINE__)
#define OK() EXPECT(TF_OK)
#define SHOW_CODE() (printf("line %d: code %d\n", __LINE__, TF_GetCode(s)), TF_SetStatus(s, TF_OK, ""))
#define SHOW(number) printf("%s = %.9g\n", #number, (double)(number))
#define SHOW_TEXT(text) printf("%s = \"%s\"\n", #text, text)

// Each case is one test of the Python suite. With an argument, a program runs only that case.
#define RUN(name)                                \
  if (!only_case || !strcmp(only_case, #name)) { \
    printf("== %s\n", #name);                    \
    name();                                      \
    OK();                                        \
  }

static inline void begin(int count, char** arguments) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  s = TF_NewStatus();
  only_case = count > 1 ? arguments[1] : NULL;
}

static inline int end(void) {
  TF_DeleteStatus(s);
  return 0;
}

static inline TF_Tensor* tensor_of(TF_DataType type, const int64_t* dims, int rank, const void* data) {
  size_t length = TF_DataTypeSize(type);
  for (int axis = 0; axis < rank; axis++) length *= dims[axis];
  TF_Tensor* tensor = TF_AllocateTensor(type, dims, rank, length);
  if (length) memcpy(TF_TensorData(tensor), data, length);
  return tensor;
}

static inline TF_Tensor* int_scalar(int32_t value) { return tensor_of(TF_INT32, NULL, 0, &value); }
static inline TF_Tensor* float_scalar(float value) { return tensor_of(TF_FLOAT, NULL, 0, &value); }

static inline TF_Tensor* matrix(float a, float b, float c, float d) {
  const int64_t dims[] = {2, 2};
  const float values[] = {a, b, c, d};
  return tensor_of(TF_FLOAT, dims, 2, values);
}

// Such as "float[2,2] 7 10 15 22", valid until the next call. It deletes the tensor.
static inline const char* text_of(TF_Tensor* tensor) {
  static __thread char text[4096];
  if (!tensor) return "null";
  TF_DataType type = TF_TensorType(tensor);
  const void* data = TF_TensorData(tensor);
  char* end = text;
  end += type == TF_FLOAT ? sprintf(end, "float[")
         : type == TF_INT32 ? sprintf(end, "int[") : sprintf(end, "type%d[", type);
  for (int axis = 0; axis < TF_NumDims(tensor); axis++)
    end += sprintf(end, axis ? ",%d" : "%d", (int)TF_Dim(tensor, axis));
  end += sprintf(end, "]");
  for (int index = 0; index < TF_TensorElementCount(tensor) && index < 32; index++) {
    if (type == TF_FLOAT) end += sprintf(end, " %.5g", ((const float*)data)[index]);
    if (type == TF_DOUBLE) end += sprintf(end, " %.10g", ((const double*)data)[index]);
    if (type == TF_INT32) end += sprintf(end, " %d", ((const int32_t*)data)[index]);
    if (type == TF_INT64) end += sprintf(end, " %lld", (long long)((const int64_t*)data)[index]);
    if (type == TF_BOOL || type == TF_UINT8) end += sprintf(end, " %d", ((const uint8_t*)data)[index]);
    if (type == TF_STRING) {
      const TF_TString* item = (const TF_TString*)data + index;
      int size = (int)TF_StringGetSize(item);
      end += sprintf(end, " %d:%.*s", size, size < 40 ? size : 40, TF_StringGetDataPointer(item));
    }
  }
  TF_DeleteTensor(tensor);
  return text;
}

static inline void check_text(const char* found, const char* wanted, int line) {
  if (!found || strcmp(found, wanted))
    printf("FAILED at line %d: wanted \"%s\", got \"%s\" (%s)\n", line, wanted, found ? found : "(null)", TF_Message(s));
}

#define CHECK_TEXT(found, wanted) check_text(found, wanted, __LINE__)
#define CHECK_TENSOR(tensor, wanted) check_text(text_of(tensor), wanted, __LINE__)
#define SHOW_TENSOR(tensor) printf("line %d: %s\n", __LINE__, text_of(tensor))

// The suite parses these lines, and compares the messages. It deletes the buffer.
static inline void show_message(const char* kind, TF_Buffer* buffer) {
  printf("message %s ", kind);
  for (size_t index = 0; index < buffer->length; index++)
    printf("%02x", ((const unsigned char*)buffer->data)[index]);
  printf("\n");
  TF_DeleteBuffer(buffer);
}

// A path in the folder that the suite has filled for the programs; valid until the next call.
static inline const char* data_path(const char* name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("TEST_DATA"), name);
  return path;
}

static inline TF_Buffer* read_data(const char* name) {
  static char content[1 << 16];
  FILE* file = fopen(data_path(name), "rb");
  size_t length = file ? fread(content, 1, sizeof content, file) : 0;
  check(file && length < sizeof content, name, __LINE__);
  if (file) fclose(file);
  return TF_NewBufferFromString(content, length);
}

#endif
