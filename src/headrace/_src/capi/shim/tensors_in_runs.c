// TF_SessionRun. Each value that crosses into Python by itself costs as much as a small model's
// layer, so a run crosses as one packet, and its small results come back in the same memory.
//
// In:  its own address; the numbers of feeds, fetches and targets; each feed's and fetch's node and
//      index; the targets; for each feed its dtype, its offset in the packet (or 0), its rank and
//      its dims. That much is the key of the run. The small feeds follow it.
// Out: for each result that is still null, its dtype, its bytes' count, its rank, its dims and then
//      its bytes.

static size_t padded(size_t length) { return (length + 15) / 16 * 16; }

static const char* fault_in_run(const TF_Output* inputs, TF_Tensor* const* values, int ninputs,
                                const TF_Output* outputs, TF_Tensor** results, int noutputs,
                                const TF_Operation* const* targets, int ntargets) {
  if (ninputs < 0 || noutputs < 0 || ntargets < 0) return "a run's counts must not be negative";
  if ((ninputs && !(inputs && values)) || (noutputs && !(outputs && results)) ||
      (ntargets && !targets))
    return "an array that the run needs is null";
  for (int index = 0; index < ninputs; index++)
    if (!values[index]) return "a fed tensor is null";
  return NULL;
}

static int64_t* put_ports(int64_t* word, const TF_Output* ports, int count) {
  for (int index = 0; index < count; index++)
    *word++ = (intptr_t)ports[index].oper, *word++ = ports[index].index;
  return word;
}

static void put_feeds(char* packet, int64_t* word, size_t end, TF_Tensor* const* values, int count) {
  for (int index = 0; index < count; index++) {
    const TF_Tensor* value = values[index];
    size_t size = TF_DataTypeSize(value->type), length = size * TF_TensorElementCount(value);
    bool is_packed = size && fits(value->type, value->dims, value->rank, value->length) &&
                     end + padded(length) <= HEADRACE_PACKET_BYTES;
    *word++ = value->type, *word++ = is_packed ? end : 0, *word++ = value->rank;
    for (int axis = 0; axis < value->rank; axis++) *word++ = value->dims[axis];
    if (is_packed && length) memcpy(packet + end, value->data, length), end += padded(length);
  }
}

static bool take_results(const char* packet, TF_Tensor** results, int count) {
  for (int index = 0; index < count; index++) {
    if (results[index]) continue;
    int64_t head[3], dims[MOST_DIMENSIONS];
    memcpy(head, packet, sizeof head);
    memcpy(dims, packet += sizeof head, head[2] * sizeof *dims);
    packet += head[2] * sizeof *dims;
    if (!(results[index] = headrace_copy_tensor(head[0], dims, head[2], packet, head[1])))
      return false;
    packet += head[1];
  }
  return true;
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int ninputs, const TF_Output* outputs,
                   TF_Tensor** output_values, int noutputs, const TF_Operation* const* target_opers,
                   int ntargets, TF_Buffer* run_metadata, TF_Status* status) {
  for (int index = 0; output_values && index < noutputs; index++) output_values[index] = NULL;
  const char* fault = fault_in_run(inputs, input_values, ninputs, outputs, output_values, noutputs,
                                   target_opers, ntargets);
  // No metadata is collected, so that buffer stays empty.
  if (run_metadata && run_metadata->data) fault = "the buffer for the run's metadata must be empty";
  if (fault) return TF_SetStatus(status, TF_INVALID_ARGUMENT, fault);

  size_t words = 4 + 5 * (size_t)ninputs + 2 * (size_t)noutputs + ntargets;
  for (int index = 0; index < ninputs; index++) words += input_values[index]->rank;
  size_t key_length = words * sizeof(int64_t);
  int64_t on_stack[HEADRACE_PACKET_BYTES / sizeof(int64_t)];
  int64_t* word = padded(key_length) <= sizeof on_stack ? on_stack : malloc(padded(key_length));
  char* packet = (char*)word;
  if (!packet) return TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "there is no memory for the run");
  *word++ = (intptr_t)packet, *word++ = ninputs, *word++ = noutputs, *word++ = ntargets;
  word = put_ports(put_ports(word, inputs, ninputs), outputs, noutputs);
  for (int index = 0; index < ntargets; index++) *word++ = (intptr_t)target_opers[index];
  put_feeds(packet, word, padded(key_length), input_values, ninputs);

  bool is_done = headrace_run(session, run_options, (uintptr_t)packet, key_length,
                              (uintptr_t)input_values, (uintptr_t)output_values, status);
  if (is_done && !(is_done = take_results(packet, output_values, noutputs)))
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "there is no memory for the results");
  for (int index = 0; !is_done && index < noutputs; index++)
    TF_DeleteTensor(output_values[index]), output_values[index] = NULL;
  if (packet != (char*)on_stack) free(packet);
}
