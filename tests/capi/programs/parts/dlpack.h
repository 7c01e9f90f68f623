// Behaviours DL, for experimental.cc.

// DLPack's DLManagedTensor, flattened.
struct Managed {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void* owner;
  void (*deleter)(Managed*);
};

alignas(64) static float shared_values[25] = {0, 1, 2, 3, 4, 5};
static int deletions;

static Managed managed_floats(int rank, int64_t* shape, int64_t* strides) {
  return {shared_values, 1, 0, rank, 2, 32, 1, shape, strides, 0, NULL, [](Managed*) { deletions++; }};
}

static void dl1_export_shares_memory(void) {
  TFE_TensorHandle* square = execute(op_on(c, "MatMul", m, m));
  int32_t* device = (int32_t*)tensorflow::TFE_GetDLDevice(square, s);
  CHECK(device[0] == 1 && device[1] == 0);
  operator delete(device);
  Managed* exported = (Managed*)tensorflow::TFE_HandleToDLPack(square, s);
  CHECK(exported->data == TFE_TensorHandleDevicePointer(square, s));
  TFE_DeleteTensorHandle(square);
  printf("device %d:%d, rank %d, code %d, bits %d, lanes %d, offset %d\n", exported->device_type, exported->device_id,
         exported->rank, exported->code, exported->bits, exported->lanes, (int)exported->byte_offset);
  CHECK(exported->shape[1] == 2 && exported->strides[0] == 2 && exported->strides[1] == 1);
  CHECK(((float*)exported->data)[3] == 22);
  tensorflow::TFE_CallDLManagedTensorDeleter(exported);
  CHECK_TEXT(tensorflow::kDlTensorCapsuleName, "dltensor");
}

static void import_and_show(int rank, int64_t* shape, int64_t* strides) {
  Managed given = managed_floats(rank, shape, strides);
  int before = deletions;
  TFE_TensorHandle* handle = tensorflow::TFE_HandleFromDLPack(&given, s, c);
  SHOW_CODE();
  if (!handle) return;
  if (TFE_TensorHandleNumElements(handle, s))
    CHECK(TFE_TensorHandleDevicePointer(handle, s) == shared_values && deletions == before);
  SHOW_TEXT(TFE_TensorHandleDeviceName(handle, s));
  SHOW_TENSOR(value_of(handle));
  CHECK(deletions == before + 1);
}

static void dl1_to_dl3_import(void) {
  int64_t shape[] = {4, 3, 2}, strides[] = {6, 2, 1}, thin[] = {2, 1, 2}, odd[] = {2, 99, 1}, empty[] = {2, 0, 2};
  import_and_show(0, NULL, NULL);
  import_and_show(1, shape, strides + 2);
  import_and_show(3, shape, strides);
  import_and_show(3, shape, NULL);
  import_and_show(3, thin, odd);
  import_and_show(3, empty, odd);
  import_and_show(3, shape, odd);
}

static void dl4_to_dl6_dtypes_and_refusals(void) {
  const TF_DataType types[] = {TF_INT8, TF_INT16, TF_INT32, TF_INT64, TF_UINT8, TF_UINT16, TF_UINT32, TF_UINT64,
                               TF_HALF, TF_BFLOAT16, TF_DOUBLE, TF_COMPLEX64, TF_COMPLEX128, TF_BOOL};
  const char bytes[16] = {1};
  for (TF_DataType type : types) {
    TFE_TensorHandle* handle = handle_of(tensor_of(type, NULL, 0, bytes));
    Managed* exported = (Managed*)tensorflow::TFE_HandleToDLPack(handle, s);
    TFE_DeleteTensorHandle(handle);
    printf("type %d: code %d, bits %d\n", type, exported->code, exported->bits);
    TF_Tensor* back = value_of(tensorflow::TFE_HandleFromDLPack(exported, s, c));
    CHECK(TF_TensorType(back) == type && !memcmp(TF_TensorData(back), bytes, TF_DataTypeSize(type)));
    TF_DeleteTensor(back);
  }
  int64_t negative[] = {-1}, huge[] = {1LL << 62, 4}, three[] = {3};
  Managed refused[] = {managed_floats(1, negative, NULL), managed_floats(2, huge, NULL),
                       managed_floats(0, NULL, NULL), managed_floats(0, NULL, NULL)};
  refused[2].code = 3;
  refused[3].device_type = 7;
  for (int index = on_headrace() ? 0 : 2; index < COUNT(refused); index++) {  // The real one aborts on two.
    CHECK(!tensorflow::TFE_HandleFromDLPack(refused + index, s, c));
    EXPECT(TF_INVALID_ARGUMENT);
  }
  if (!on_headrace()) return;
  TFE_TensorHandle* handle = handle_of(TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString)));
  CHECK(!tensorflow::TFE_HandleToDLPack(handle, s));
  EXPECT(TF_INVALID_ARGUMENT);
  TFE_DeleteTensorHandle(handle);
  Managed shifted = managed_floats(1, three, NULL);
  shifted.data = shared_values + 1;
  handle = tensorflow::TFE_HandleFromDLPack(&shifted, s, c);
  CHECK_TENSOR(value_of(execute(op_on(c, "AddV2", handle, handle))), "float[3] 2 4 6");
  TFE_DeleteTensorHandle(handle);
}
