// Tensors: a dtype and a shape on memory that several of them may share. None of this needs Python.

enum { ALIGNMENT = 64, MOST_DIMENSIONS = 254 };

struct Storage {
  size_t users;
  void* data;
  size_t length;
  void (*deallocator)(void* data, size_t length, void* argument);
  void* argument;
  bool is_ours;         // Whether the library allocated it, and not the caller.
  size_t string_count;  // Elements whose own memory goes with it.
};

size_t TF_DataTypeSize(TF_DataType type) {
  switch (type) {
    case TF_COMPLEX128:
      return 16;
    case TF_DOUBLE: case TF_INT64: case TF_UINT64: case TF_COMPLEX64:
      return 8;
    case TF_FLOAT: case TF_INT32: case TF_UINT32: case TF_QINT32:
      return 4;
    case TF_HALF: case TF_BFLOAT16: case TF_INT16: case TF_UINT16: case TF_QINT16: case TF_QUINT16:
      return 2;
    case TF_STRING: case TF_RESOURCE: case TF_VARIANT:
      return 0;
    default:
      return type >= TF_FLOAT && type <= TF_FLOAT4_E2M1FN;
  }
}

size_t TF_TensorDefaultAlignment(void) { return ALIGNMENT; }

// -1 for what is no shape.
static int64_t count_of(const int64_t* dims, int rank) {
  if (rank < 0 || rank > MOST_DIMENSIONS || (rank && !dims)) return -1;
  int64_t count = 1;
  for (int axis = 0; axis < rank; axis++)
    if (dims[axis] < 0 || __builtin_mul_overflow(count, dims[axis], &count)) return -1;
  return count;
}

static bool fits(TF_DataType type, const int64_t* dims, int rank, size_t length) {
  int64_t count = count_of(dims, rank);
  size_t size = TF_DataTypeSize(type);
  return count >= 0 && (!size || (uint64_t)count <= length / size);
}

static Storage* new_storage(Storage fields) {
  Storage* storage = malloc(sizeof(Storage));
  if (storage) *storage = fields;
  return storage;
}

// The memory follows the record, so that one allocation serves both.
static Storage* allocated_storage(size_t length) {
  Storage* storage = length < PTRDIFF_MAX / 2 ? malloc(sizeof(Storage) + ALIGNMENT + length) : NULL;
  if (!storage) return NULL;
  uintptr_t start = ((uintptr_t)(storage + 1) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  *storage = (Storage){.users = 1, .data = (void*)start, .length = length, .is_ours = true};
  return storage;
}

static Storage* retained(Storage* storage) {
  __atomic_add_fetch(&storage->users, 1, __ATOMIC_RELAXED);
  return storage;
}

static void release(Storage* storage) {
  if (!storage || __atomic_sub_fetch(&storage->users, 1, __ATOMIC_ACQ_REL)) return;
  for (size_t index = 0; index < storage->string_count; index++)
    TF_TString_Dealloc((TF_TString*)storage->data + index);
  if (storage->deallocator) storage->deallocator(storage->data, storage->length, storage->argument);
  free(storage);
}

static bool set_dims(TF_Tensor* tensor, const int64_t* dims, int rank) {
  int64_t* copy = malloc(sizeof(int64_t) * (rank + 1));
  if (!copy) return false;
  if (rank) memcpy(copy, dims, sizeof(int64_t) * rank);
  free(tensor->dims);
  tensor->dims = copy;
  tensor->rank = rank;
  return true;
}

// It takes over one use of the storage, even when it fails.
static bool set_tensor(TF_Tensor* tensor, TF_DataType type, const int64_t* dims, int rank,
                       Storage* storage) {
  if (!tensor || !storage || !fits(type, dims, rank, storage->length) ||
      !set_dims(tensor, dims, rank)) {
    release(storage);
    return false;
  }
  Storage* old = tensor->storage;
  *tensor = (TF_Tensor){type, rank, tensor->dims, storage->data, storage->length, storage};
  release(old);
  return true;
}

static TF_Tensor* tensor_on(TF_DataType type, const int64_t* dims, int rank, Storage* storage) {
  TF_Tensor* tensor = calloc(1, sizeof(TF_Tensor));
  if (set_tensor(tensor, type, dims, rank, storage)) return tensor;
  free(tensor);
  return NULL;
}

TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int num_dims, size_t length) {
  Storage* storage = allocated_storage(length);
  // Zeros are empty strings, so an element that the caller leaves out is safe to read.
  if (storage && !TF_DataTypeSize(type)) memset(storage->data, 0, length);
  if (storage && type == TF_STRING) storage->string_count = length / sizeof(TF_TString);
  return tensor_on(type, dims, num_dims, storage);
}

TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int num_dims, void* data,
                        size_t length, void (*deallocator)(void*, size_t, void*), void* argument) {
  Storage* given = new_storage((Storage){1, data, data ? length : 0, deallocator, argument});
  if (!given || !TF_DataTypeSize(type) || (uintptr_t)data % ALIGNMENT == 0)
    return tensor_on(type, dims, num_dims, given);
  // As in TensorFlow, memory that is not aligned is copied, and given back at once.
  Storage* copy = allocated_storage(length);
  if (copy) memcpy(copy->data, data, length);
  release(given);
  return tensor_on(type, dims, num_dims, copy);
}

void TF_DeleteTensor(TF_Tensor* tensor) {
  if (!tensor) return;
  release(tensor->storage);
  free(tensor->dims);
  free(tensor);
}

TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  bool is_free = tensor && tensor->storage->is_ours &&
                 __atomic_load_n(&tensor->storage->users, __ATOMIC_ACQUIRE) == 1;
  return is_free ? tensor : NULL;
}

TF_DataType TF_TensorType(const TF_Tensor* tensor) { return tensor ? tensor->type : 0; }
int TF_NumDims(const TF_Tensor* tensor) { return tensor ? tensor->rank : -1; }
void* TF_TensorData(const TF_Tensor* tensor) { return tensor ? tensor->data : NULL; }

int64_t TF_Dim(const TF_Tensor* tensor, int index) {
  return tensor && index >= 0 && index < tensor->rank ? tensor->dims[index] : -1;
}

int64_t TF_TensorElementCount(const TF_Tensor* tensor) {
  return tensor ? count_of(tensor->dims, tensor->rank) : -1;
}

size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor ? tensor->length : 0; }

bool TF_TensorIsAligned(const TF_Tensor* tensor) {
  return tensor && (tensor->type == TF_STRING || (uintptr_t)tensor->data % ALIGNMENT == 0);
}

// The memory stays as it is. The bindings refuse a tensor that has too little for its shape.
void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims) {
  if (tensor && count_of(dims, num_dims) >= 0) set_dims(tensor, dims, num_dims);
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
                          const int64_t* dims, int num_dims, TF_Status* status) {
  size_t before, after;
  const char* fault = NULL;
  if (!from || !to || count_of(dims, num_dims) < 0)
    fault = "a bitcast needs two tensors and a shape";
  else if (!TF_DataTypeSize(type) || !TF_DataTypeSize(from->type))
    fault = "a bitcast needs dtypes of a fixed size";
  else if (__builtin_mul_overflow(TF_TensorElementCount(from), TF_DataTypeSize(from->type), &before) ||
           __builtin_mul_overflow(count_of(dims, num_dims), TF_DataTypeSize(type), &after) ||
           before != after || !set_tensor(to, type, dims, num_dims, retained(from->storage)))
    fault = "a bitcast must keep the number of bytes";
  TF_SetStatus(status, fault ? TF_INVALID_ARGUMENT : TF_OK, fault);
}

TF_Tensor* headrace_share_tensor(const TF_Tensor* tensor) {
  return tensor_on(tensor->type, tensor->dims, tensor->rank, retained(tensor->storage));
}

bool headrace_assign_tensor(TF_Tensor* to, const TF_Tensor* from) {
  return set_tensor(to, from->type, from->dims, from->rank, retained(from->storage));
}

TF_Tensor* headrace_copy_tensor(TF_DataType type, const int64_t* dims, int rank, const void* data,
                                size_t length) {
  TF_Tensor* tensor = TF_AllocateTensor(type, dims, rank, length);
  if (tensor && length) memcpy(tensor->data, data, length);
  return tensor;
}

TF_Tensor* headrace_pack_strings(const int64_t* dims, int rank, const char* joined,
                                 const size_t* sizes) {
  size_t count = count_of(dims, rank);
  TF_Tensor* tensor = TF_AllocateTensor(TF_STRING, dims, rank, count * sizeof(TF_TString));
  if (!tensor) return NULL;
  TF_TString* elements = (TF_TString*)tensor->data;
  for (size_t index = 0; index < count; joined += sizes[index++]) {
    TF_TString_Copy(elements + index, joined, sizes[index]);
    if (TF_TString_GetSize(elements + index) != sizes[index]) return TF_DeleteTensor(tensor), NULL;
  }
  return tensor;
}

void headrace_list_strings(const TF_Tensor* tensor, size_t count, TF_StringView* views) {
  const TF_TString* elements = (TF_TString*)tensor->data;
  for (size_t index = 0; index < count; index++)
    views[index] = (TF_StringView){TF_TString_GetDataPointer(elements + index),
                                   TF_TString_GetSize(elements + index)};
}
