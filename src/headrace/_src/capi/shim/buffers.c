// Buffers of bytes, and the exported forms of the string functions.

static void free_buffer_data(void* data, size_t length) {
  (void)length;
  free(data);
}

TF_Buffer* TF_NewBuffer(void) { return calloc(1, sizeof(TF_Buffer)); }

bool headrace_fill_buffer(TF_Buffer* buffer, const void* data, size_t length) {
  void* copy = malloc(length ? length : 1);
  if (!copy) return false;
  if (length) memcpy(copy, data, length);
  *buffer = (TF_Buffer){copy, length, free_buffer_data};
  return true;
}

TF_Buffer* TF_NewBufferFromString(const void* proto, size_t proto_len) {
  TF_Buffer* buffer = proto || !proto_len ? TF_NewBuffer() : NULL;
  if (buffer && headrace_fill_buffer(buffer, proto, proto_len)) return buffer;
  free(buffer);
  return NULL;
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer && buffer->data_deallocator)
    buffer->data_deallocator((void*)buffer->data, buffer->length);
  free(buffer);
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return buffer ? *buffer : (TF_Buffer){0}; }

void TF_StringInit(TF_TString* text) {
  if (text) TF_TString_Init(text);
}

void TF_StringCopy(TF_TString* text, const char* source, size_t size) {
  if (text) TF_TString_Copy(text, source, source ? size : 0);
}

void TF_StringAssignView(TF_TString* text, const char* source, size_t size) {
  if (text) TF_TString_AssignView(text, source, source ? size : 0);
}

const char* TF_StringGetDataPointer(const TF_TString* text) {
  return text ? TF_TString_GetDataPointer(text) : NULL;
}

TF_TString_Type TF_StringGetType(const TF_TString* text) {
  return text ? TF_TString_GetType(text) : TF_TSTR_SMALL;
}

size_t TF_StringGetSize(const TF_TString* text) { return text ? TF_TString_GetSize(text) : 0; }

size_t TF_StringGetCapacity(const TF_TString* text) {
  return text ? TF_TString_GetCapacity(text) : 0;
}

void TF_StringDealloc(TF_TString* text) {
  if (text) TF_TString_Dealloc(text);
}
