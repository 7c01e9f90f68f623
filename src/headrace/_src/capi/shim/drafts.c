// Drafts of eager ops. Each crossing into Python costs as much as a small op, so the calls that
// describe an op and cannot fail are only noted here, and TFE_Execute takes them over all at once.
// Any other call on the op has the bindings replay the notes, and the op is theirs from then on.
//
// The notes begin with the op's name and a zero. Each one after that is a letter for its call, the
// attribute's name and a zero, the value's length in one byte, and the value.
//
// A `shortcut_` runs before its function's binding, and gives zero to let that run.
#include <pthread.h>

enum { DRAFTS = 32, ALLOWANCES = 512 };

// An op that the bindings have found to exist in a context.
typedef struct { const TFE_Context* context; char name[56]; } Allowance;

// It guards these, and the inputs of each draft, since any thread may delete one of those.
static pthread_mutex_t drafts_lock = PTHREAD_MUTEX_INITIALIZER;
static Allowance allowances[ALLOWANCES];
static int allowance_count;
static Draft drafts[DRAFTS];
static uint32_t drafts_in_use;  // A bit for each.
// Like the bindings' numbers, and far from them. The last digits tell which draft it is.
static uintptr_t next_draft_numbers = (uintptr_t)1 << 53;

// The entry of this op, or the empty one where it belongs.
static Allowance* allowance_for(const TFE_Context* context, const char* name) {
  size_t hash = (uintptr_t)context / 16;
  for (const char* letter = name; *letter; letter++) hash = hash * 31 + *letter;
  for (;; hash++) {
    Allowance* each = allowances + hash % ALLOWANCES;
    if (!each->context || (each->context == context && !strcmp(each->name, name))) return each;
  }
}

static void clear_allowances(void) {
  if (allowance_count) memset(allowances, 0, sizeof allowances);
  allowance_count = 0;
}

void headrace_allow_drafts(TFE_Context* context, const char* name) {
  if (!context || !name || strlen(name) >= sizeof allowances->name) return;
  pthread_mutex_lock(&drafts_lock);
  if (allowance_count == ALLOWANCES / 2) clear_allowances();
  Allowance* entry = allowance_for(context, name);
  allowance_count += !entry->context;
  entry->context = context;
  strcpy(entry->name, name);
  pthread_mutex_unlock(&drafts_lock);
}

void headrace_clear_allowances(void) {
  pthread_mutex_lock(&drafts_lock);
  clear_allowances();
  pthread_mutex_unlock(&drafts_lock);
}

static TFE_Op* shortcut_TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status) {
  if (!name) return NULL;
  uintptr_t number = 0;
  pthread_mutex_lock(&drafts_lock);
  if (~drafts_in_use && allowance_for(context, name)->context) {
    int index = __builtin_ctz(~drafts_in_use);
    Draft* draft = drafts + index;
    drafts_in_use |= 1u << index;
    draft->context = context;
    draft->has_run = false;
    draft->length = stpcpy(draft->notes, name) + 1 - draft->notes;
    number = (next_draft_numbers += 16 * DRAFTS) + 16 * index;
    __atomic_store_n(&draft->number, number, __ATOMIC_RELEASE);
    TF_SetStatus(status, TF_OK, NULL);
  }
  pthread_mutex_unlock(&drafts_lock);
  return (TFE_Op*)number;
}

Draft* headrace_find_draft(const TFE_Op* op) {
  Draft* draft = drafts + (uintptr_t)op / 16 % DRAFTS;
  return op && __atomic_load_n(&draft->number, __ATOMIC_ACQUIRE) == (uintptr_t)op ? draft : NULL;
}

// The op's draft, if this could be added to it.
static Draft* noted(TFE_Op* op, char letter, const char* name, const void* value, size_t length) {
  Draft* draft = headrace_find_draft(op);
  if (!draft || draft->has_run || !name || (length && !value) || length > UINT8_MAX ||
      draft->length + strlen(name) + 3 + length > sizeof draft->notes)
    return NULL;
  char* end = draft->notes + draft->length;
  *end++ = letter;
  end = stpcpy(end, name) + 1;
  *end++ = (char)length;
  if (length) memcpy(end, value, length);
  draft->length = end + length - draft->notes;
  return draft;
}

static bool shortcut_TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value) {
  return noted(op, 'i', name, &value, sizeof value);
}

static bool shortcut_TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value) {
  return noted(op, 'f', name, &value, sizeof value);
}

static bool shortcut_TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value) {
  return noted(op, 'b', name, &value, sizeof value);
}

static bool shortcut_TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value) {
  return noted(op, 't', name, &value, sizeof value);
}

static bool shortcut_TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value,
                                         size_t length) {
  return noted(op, 's', name, value, length);
}

static bool shortcut_TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values,
                                          int count) {
  return count >= 0 && noted(op, 'l', name, values, count * sizeof *values);
}

static bool shortcut_TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  Draft* draft = headrace_find_draft(op);
  if (!draft || !input || draft->input_count == HEADRACE_DRAFT_PORTS || !noted(op, 'x', "", NULL, 0))
    return false;
  pthread_mutex_lock(&drafts_lock);
  draft->inputs[draft->input_count++] = input;
  pthread_mutex_unlock(&drafts_lock);
  TF_SetStatus(status, TF_OK, NULL);
  return true;
}

// An op keeps its inputs alive. So one that a draft has is deleted when the draft lets go of it.
static bool shortcut_TFE_DeleteTensorHandle(const void* handle) {
  bool is_held = false;
  pthread_mutex_lock(&drafts_lock);
  for (uint32_t left = drafts_in_use; left && !is_held; left &= left - 1) {
    Draft* draft = drafts + __builtin_ctz(left);
    for (int index = 0; index < draft->input_count && !is_held; index++)
      if ((is_held = draft->inputs[index] == handle)) draft->orphans |= 1u << index;
  }
  pthread_mutex_unlock(&drafts_lock);
  return is_held;
}

#define shortcut_TF_DeleteAbstractTensor shortcut_TFE_DeleteTensorHandle

static void let_go_of_inputs(Draft* draft, bool is_end) {
  TFE_TensorHandle* orphans[HEADRACE_DRAFT_PORTS];
  int count = 0;
  pthread_mutex_lock(&drafts_lock);
  for (; draft->orphans; draft->orphans &= draft->orphans - 1)
    orphans[count++] = draft->inputs[__builtin_ctz(draft->orphans)];
  draft->input_count = 0;
  if (is_end) {
    __atomic_store_n(&draft->number, 0, __ATOMIC_RELEASE);
    drafts_in_use &= ~(1u << (draft - drafts));
  }
  pthread_mutex_unlock(&drafts_lock);
  while (count) TFE_DeleteTensorHandle(orphans[--count]);
}

static bool shortcut_TFE_DeleteOp(TFE_Op* op) {
  Draft* draft = headrace_find_draft(op);
  if (draft) let_go_of_inputs(draft, true);
  return draft;
}

static bool shortcut_TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* room,
                                 TF_Status* status) {
  Draft* draft = headrace_find_draft(op);
  if (!draft || draft->has_run || !room) return false;
  int most = !results ? 0 : *room < HEADRACE_DRAFT_PORTS ? *room : HEADRACE_DRAFT_PORTS;
  int count = headrace_run_draft(draft->context, (uintptr_t)draft, draft->length,
                                 draft->input_count, most, status);
  if (count < 0) return count != HEADRACE_DECLINED;
  for (int index = 0; index < count; index++) results[index] = draft->outputs[index];
  *room = count;
  draft->has_run = true;
  let_go_of_inputs(draft, false);
  return true;
}
