// Short forms for the tests of graphs and sessions. They work on the graph `g`.
#ifndef GRAPH_HELPERS_H_
#define GRAPH_HELPERS_H_

#include "check.h"

static TF_Graph* g;

// A case on a graph of its own.
#define ON_GRAPH(name)          \
  static void name##_on(void);  \
  static void name(void) {      \
    g = TF_NewGraph();          \
    name##_on();                \
    TF_DeleteGraph(g);          \
  }                             \
  static void name##_on(void)

static const TF_Output NONE = {NULL, 0};

static inline TF_Output out(TF_Operation* node, int index) {
  TF_Output output = {node, index};
  return output;
}

static inline TF_Input in(TF_Operation* node, int index) {
  TF_Input input = {node, index};
  return input;
}

static inline int same(TF_Output a, TF_Output b) { return a.oper == b.oper && a.index == b.index; }
static inline TF_Operation* named(const char* name) { return TF_GraphOperationByName(g, name); }

// Either input may be NONE.
static inline TF_OperationDescription* start(const char* type, const char* name, TF_Output x, TF_Output y) {
  TF_OperationDescription* description = TF_NewOperation(g, type, name);
  if (x.oper) TF_AddInput(description, x);
  if (y.oper) TF_AddInput(description, y);
  return description;
}

static inline TF_Output finish(TF_OperationDescription* description) {
  TF_Operation* node = TF_FinishOperation(description, s);
  OK();
  return out(node, 0);
}

static inline TF_Output add(const char* type, const char* name, TF_Output x, TF_Output y) {
  return finish(start(type, name, x, y));
}

static inline TF_Output add_n(const char* name, TF_Output x, TF_Output y) {
  const TF_Output inputs[] = {x, y};
  TF_OperationDescription* description = TF_NewOperation(g, "AddN", name);
  TF_AddInputList(description, inputs, 2);
  return finish(description);
}

static inline TF_Output shaped_feed(const char* name, TF_DataType type, const int64_t* dims, int rank) {
  TF_OperationDescription* description = TF_NewOperation(g, "Placeholder", name);
  TF_SetAttrType(description, "dtype", type);
  TF_SetAttrShape(description, "shape", dims, rank);
  return finish(description);
}

static inline TF_Output feed(const char* name, TF_DataType type) { return shaped_feed(name, type, NULL, -1); }

// It deletes the tensor.
static inline TF_Output constant(const char* name, TF_Tensor* value) {
  TF_OperationDescription* description = TF_NewOperation(g, "Const", name);
  TF_SetAttrTensor(description, "value", value, s);
  TF_SetAttrType(description, "dtype", TF_TensorType(value));
  TF_DeleteTensor(value);
  return finish(description);
}

static inline TF_Session* new_session(void) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(g, options, s);
  OK();
  TF_DeleteSessionOptions(options);
  return session;
}

static inline void end_session(TF_Session* session) {
  TF_Status* status = TF_NewStatus();
  TF_CloseSession(session, status);
  CHECK(TF_GetCode(status) == TF_OK);
  TF_DeleteSession(session, status);
  TF_DeleteStatus(status);
}

// One fetch, with up to two feeds, whose values it deletes.
static inline TF_Tensor* fetch_in(TF_Session* session, TF_Output wanted, TF_Output x, TF_Tensor* first,
                                  TF_Output y, TF_Tensor* second) {
  const TF_Output feeds[] = {x, y};
  TF_Tensor *values[] = {first, second}, *result = NULL;
  TF_SessionRun(session, NULL, feeds, values, !!first + !!second, &wanted, &result, 1, NULL, 0, NULL, s);
  TF_DeleteTensor(first);
  TF_DeleteTensor(second);
  return result;
}

static inline TF_Tensor* fetch_fed(TF_Output wanted, TF_Output x, TF_Tensor* first, TF_Output y, TF_Tensor* second) {
  TF_Session* session = new_session();
  TF_Tensor* result = fetch_in(session, wanted, x, first, y, second);
  end_session(session);
  return result;
}

static inline TF_Tensor* fetch(TF_Output wanted) { return fetch_fed(wanted, NONE, NULL, NONE, NULL); }

static inline int count_nodes(void) {
  int count = 0;
  for (size_t position = 0; TF_GraphNextOperation(g, &position);) count++;
  return count;
}

static inline int by_text(const void* a, const void* b) { return strcmp((const char*)a, (const char*)b); }

// Each node's name, op and inputs, in the order of the names.
static inline void show_edges(void) {
  static char lines[128][256];
  int count = 0;
  size_t position = 0;
  for (TF_Operation* node; (node = TF_GraphNextOperation(g, &position)); count++) {
    TF_Operation* controls[8];
    char* end = lines[count] + sprintf(lines[count], "%s = %s", TF_OperationName(node), TF_OperationOpType(node));
    for (int index = 0; index < TF_OperationNumInputs(node); index++) {
      TF_Output source = TF_OperationInput(in(node, index));
      end += sprintf(end, " %s:%d", TF_OperationName(source.oper), source.index);
    }
    for (int index = 0; index < TF_OperationGetControlInputs(node, controls, 8); index++)
      end += sprintf(end, " ^%s", TF_OperationName(controls[index]));
  }
  qsort(lines, count, sizeof *lines, by_text);
  for (int index = 0; index < count; index++) puts(lines[index]);
}

static inline void show_node(TF_Operation* node) {
  TF_Buffer* buffer = TF_NewBuffer();
  TF_OperationToNodeDef(node, buffer, s);
  show_message("NodeDef", buffer);
}

static inline TF_Buffer* graph_def(void) {
  TF_Buffer* buffer = TF_NewBuffer();
  TF_GraphToGraphDef(g, buffer, s);
  OK();
  return buffer;
}

#endif
