// Behaviours W: while loops and symbolic gradients.
#include "eager_helpers.h"
#include "graph_helpers.h"

static TF_Output less_than(TF_Output x, TF_Tensor* limit) { return add("Less", "less", x, constant("limit", limit)); }

ON_GRAPH(w1_w2_w3_f2_a_loop) {
  TF_Graph* parent = g;
  TF_Output starts[] = {feed("a", TF_INT32), feed("b", TF_INT32)}, given[] = {starts[0], starts[1]}, ends[2];
  TF_NewWhile(g, starts, 0, s);
  EXPECT(TF_INVALID_ARGUMENT);
  TF_WhileParams loop = TF_NewWhile(g, given, 2, s);
  CHECK(loop.ninputs == 2 && !loop.name && !loop.cond_output.oper && count_nodes() == 2);
  SHOW_TEXT(TF_OperationName(loop.body_inputs[1].oper));
  if (on_headrace()) given[0] = NONE;  // W6: they have been copied.
  g = loop.cond_graph;
  loop.cond_output = add("Less", "less", loop.cond_inputs[0], loop.cond_inputs[1]);
  g = loop.body_graph;
  TF_Output sum = add("Add", "add1", loop.body_inputs[0], loop.body_inputs[1]);
  loop.body_outputs[0] = add("Add", "add2", sum, constant("one", int_scalar(1)));
  loop.body_outputs[1] = loop.body_inputs[1];
  loop.name = "loop";
  TF_FinishWhile(&loop, s, ends);
  OK();
  g = parent;
  show_edges();
  show_node(named("loop/Enter_1"));
  CHECK_TENSOR(fetch_fed(ends[0], starts[0], int_scalar(-9), starts[1], int_scalar(2)), "int[] 3");
  CHECK_TENSOR(fetch_fed(ends[1], starts[0], int_scalar(-9), starts[1], int_scalar(2)), "int[] 2");
  TF_Function* function = TF_GraphToFunction(g, "f", 0, -1, NULL, 2, starts, 1, ends, NULL, NULL, NULL, s);
  TF_GraphCopyFunction(g, function, NULL, s);
  TFE_Context* context = new_context(0);
  TFE_TensorHandle *a = handle_of(int_scalar(-9)), *b = handle_of(int_scalar(2));
  TFE_ContextAddFunction(context, function, s);
  CHECK_TENSOR(value_of(execute(op_on(context, "f", a, b))), "int[] 3");
  TFE_DeleteTensorHandle(a), TFE_DeleteTensorHandle(b), TFE_DeleteContext(context);
  TF_DeleteFunction(function);
  TF_Output called = add("f", "call", starts[0], starts[1]);
  CHECK_TENSOR(fetch_fed(called, starts[0], int_scalar(-9), starts[1], int_scalar(2)), "int[] 3");
}

ON_GRAPH(w4_loops_nest) {
  TF_Graph* parent = g;
  TF_Output starts[] = {feed("a", TF_INT32), feed("b", TF_INT32)}, ends[2], inner_ends[2];
  TF_WhileParams outer = TF_NewWhile(g, starts, 2, s);
  g = outer.cond_graph;
  outer.cond_output = less_than(outer.cond_inputs[0], int_scalar(6));
  TF_Output inner_starts[] = {outer.body_inputs[0], outer.body_inputs[1]};
  TF_WhileParams inner = TF_NewWhile(outer.body_graph, inner_starts, 2, s);
  g = inner.cond_graph;
  inner.cond_output = less_than(inner.cond_inputs[0], int_scalar(3));
  g = inner.body_graph;
  inner.body_outputs[0] = add("Add", "next", inner.body_inputs[0], constant("two", int_scalar(2)));
  inner.body_outputs[1] = add("Add", "more", inner.body_inputs[1], constant("one", int_scalar(1)));
  inner.name = "inner", outer.name = "outer";
  TF_FinishWhile(&inner, s, inner_ends);
  g = outer.body_graph;
  outer.body_outputs[0] = add("Add", "add", outer.body_inputs[0], inner_ends[1]);
  outer.body_outputs[1] = inner_ends[1];
  TF_FinishWhile(&outer, s, ends);
  g = parent;
  CHECK(named("outer/body/inner/body/one"));
  CHECK_TENSOR(fetch_fed(ends[0], starts[0], int_scalar(0), starts[1], int_scalar(0)), "int[] 8");
  CHECK_TENSOR(fetch_fed(ends[1], starts[0], int_scalar(0), starts[1], int_scalar(0)), "int[] 3");
}

ON_GRAPH(w5_w6_loops_that_fail) {
  TF_Graph* parent = g;
  TF_Output x = feed("x", TF_INT32), last;
  for (int fault = 0; fault < 5; fault++) {
    TF_WhileParams loop = TF_NewWhile(parent, &x, 1, s);
    g = loop.cond_graph;
    if (fault != 0) loop.cond_output = less_than(loop.cond_inputs[0], int_scalar(3));
    if (fault != 1) loop.body_outputs[0] = fault == 3 ? x : loop.body_inputs[0];
    if (fault != 2) loop.name = "loop";
    g = loop.body_graph;
    if (fault == 4) {
      CHECK(!TF_FinishOperation(start("Add", "add", loop.body_inputs[0], constant("real", float_scalar(1))), s));
      TF_AbortWhile(&loop);
    } else {
      TF_FinishWhile(&loop, s, &last);
    }
    EXPECT(TF_INVALID_ARGUMENT);
    g = parent;
    CHECK(!on_headrace() || (count_nodes() == 1 && !TF_OperationOutputNumConsumers(x)));
  }
}

ON_GRAPH(w5_a_condition_that_turns_out_to_be_no_scalar) {
  TF_Graph* parent = g;
  TF_Output x = feed("x", TF_FLOAT), last;
  TF_WhileParams loop = TF_NewWhile(g, &x, 1, s);
  g = loop.cond_graph;
  loop.cond_output = less_than(loop.cond_inputs[0], float_scalar(3));
  g = loop.body_graph;
  loop.body_outputs[0] = add("Add", "add", loop.body_inputs[0], constant("one", float_scalar(1)));
  loop.name = "loop";
  TF_FinishWhile(&loop, s, &last);
  g = parent;
  CHECK(!fetch_fed(last, x, matrix(1, 2, 3, 4), NONE, NULL));
  EXPECT(TF_INVALID_ARGUMENT);
}

ON_GRAPH(w7_the_gradient_of_a_product) {
  TF_Output both[] = {constant("x", matrix(1, 2, 3, 4)), constant("y", matrix(1, 0, 1, 2))}, found[2];
  TF_Output z = add("MatMul", "z", both[0], both[1]), seed = constant("seed", matrix(1, 2, 0, 1));
  TF_AddGradients(g, &z, 1, both, 2, &seed, s, found);
  CHECK_TENSOR(fetch(found[0]), "float[2,2] 1 5 0 2");
  CHECK_TENSOR(fetch(found[1]), "float[2,2] 1 5 2 8");
  TF_AddGradients(g, &z, 1, both, 2, NULL, s, found);
  CHECK_TENSOR(fetch(found[1]), "float[2,2] 4 4 6 6");
  show_edges();
  show_node(named("gradients/MatMul_1"));
}

ON_GRAPH(w8_w9_scopes) {
  TF_Output x = constant("x", float_scalar(3)), y = constant("y", float_scalar(7)), found;
  TF_Output product = add("Mul", "product", x, y);
  TF_AddGradients(g, &product, 1, &x, 1, NULL, s, &found);
  CHECK(!strncmp(TF_OperationName(found.oper), "gradients/", 10));
  CHECK_TENSOR(fetch(found), "float[] 7");
  TF_AddGradients(g, &product, 1, &y, 1, NULL, s, &found);
  CHECK(!strncmp(TF_OperationName(found.oper), "gradients_1/", 12));
  CHECK_TENSOR(fetch(found), "float[] 3");
  const char* prefixes[] = {"gradients", "x", "gradients/sub", "gradients_2", "a/b", "a", "prod"};
  const int is_free[] = {0, 0, 1, 1, 1, 0, 1};
  for (int index = 0; index < COUNT(prefixes); index++) {
    TF_AddGradientsWithPrefix(g, prefixes[index], &product, 1, &x, 1, NULL, s, &found);
    EXPECT(is_free[index] ? TF_OK : TF_INVALID_ARGUMENT);
    CHECK(!is_free[index] || !strncmp(TF_OperationName(found.oper), prefixes[index], strlen(prefixes[index])));
  }
}

ON_GRAPH(w10_no_gradient) {
  TF_Output x = constant("x", matrix(1, 2, 3, 4)), other = constant("other", float_scalar(2)), found;
  TF_Output y = add("MatrixLogarithm", "y", add("Complex", "complex", x, x), NONE);
  y = add("Real", "real", y, NONE);
  TF_AddGradients(g, &y, 1, &x, 1, NULL, s, &found);
  EXPECT_NAMING(TF_NOT_FOUND, "MatrixLogarithm");
  y = add("Neg", "neg", x, NONE);
  TF_AddGradients(g, &y, 1, &other, 1, NULL, s, &found);
  EXPECT(TF_INVALID_ARGUMENT);
  y = add("StopGradient", "stopped", x, NONE);
  TF_AddGradients(g, &y, 1, &x, 1, NULL, s, &found);
  SHOW_CODE();
  SHOW(found.oper != NULL);
  if (on_headrace()) {  // TensorFlow has this gradient only in Python.
    y = add("MatrixDeterminant", "determinant", x, NONE);
    TF_AddGradients(g, &y, 1, &x, 1, NULL, s, &found);
    CHECK_TENSOR(fetch(found), "float[2,2] 4 -3 -2 1");
  }
}

static void count_to_ten(TF_DataType type, const char* op, const char* wanted_value, const char* wanted_gradient) {
  TF_Tensor* (*number)(int32_t) = type == TF_INT32 ? int_scalar : NULL;
  TF_Graph* parent = TF_NewGraph();
  g = parent;
  TF_Output x = feed("x", type), last, gradient;
  TF_WhileParams loop = TF_NewWhile(g, &x, 1, s);
  g = loop.cond_graph;
  loop.cond_output = less_than(loop.cond_inputs[0], number ? number(10) : float_scalar(10));
  g = loop.body_graph;
  TF_Output one = constant("one", number ? number(1) : float_scalar(1));
  loop.body_outputs[0] = op ? add(op, "add", loop.body_inputs[0], one) : add_n("add", loop.body_inputs[0], one);
  loop.name = "loop";
  TF_FinishWhile(&loop, s, &last);
  g = parent;
  TF_AddGradients(g, &last, 1, &x, 1, NULL, s, &gradient);
  OK();
  CHECK_TENSOR(fetch_fed(last, x, number ? number(0) : float_scalar(0), NONE, NULL), wanted_value);
  CHECK_TENSOR(fetch_fed(gradient, x, number ? number(0) : float_scalar(0), NONE, NULL), wanted_gradient);
  TF_DeleteGraph(g);
}

static void w11_the_gradient_of_a_loop(void) {
  count_to_ten(TF_FLOAT, NULL, "float[] 10", "float[] 1");
  count_to_ten(TF_INT32, NULL, "int[] 10", "int[] 1");
  if (on_headrace()) count_to_ten(TF_FLOAT, "AddV2", "float[] 10", "float[] 1");
  if (on_headrace()) count_to_ten(TF_INT32, "AddV2", "int[] 10", "int[] 1");
}

ON_GRAPH(integers_have_gradients_too) {
  TF_Output both[] = {constant("x", int_scalar(3)), constant("y", int_scalar(7))}, found[2];
  TF_Output z = add("Mul", "z", add("Mul", "product", both[0], both[1]), both[0]);
  TF_AddGradients(g, &z, 1, both, 2, NULL, s, found);
  CHECK_TENSOR(fetch(found[0]), "int[] 42");
  CHECK_TENSOR(fetch(found[1]), "int[] 9");
}

// The condition and the body of a loop that counts its first variable to 3, and doubles any second.
static void add_loop_functions(int count, const char* condition, const char* body) {
  TF_Graph* parent = g;
  g = TF_NewGraph();
  const TF_Output inputs[] = {feed("i", TF_INT32), feed("x", TF_INT32)};
  TF_Output limit = constant("three", int_scalar(3)), one = constant("one", int_scalar(1));
  TF_Output less = add("Less", "less", inputs[0], limit);
  const TF_Output next[] = {add("Add", "next", inputs[0], one), add("Add", "twice", inputs[1], inputs[1])};
  const TF_Operation* nodes[] = {limit.oper, one.oper, less.oper, next[0].oper, next[1].oper};
  for (int is_body = 0; is_body < 2; is_body++) {
    TF_Function* function = TF_GraphToFunction(g, is_body ? body : condition, 0, 3 + count, nodes, count, inputs,
                                               is_body ? count : 1, is_body ? next : &less, NULL, NULL, NULL, s);
    TF_GraphCopyFunction(parent, function, NULL, s);
    TF_DeleteFunction(function);
  }
  TF_DeleteGraph(g);
  g = parent;
}

static void set_attribute(TF_Output node, const char* name, const char* value) {
  TF_Buffer* buffer = TF_NewBufferFromString(value, strlen(value));
  TF_SetAttr(g, node.oper, name, buffer, s);
  TF_DeleteBuffer(buffer);
}

ON_GRAPH(a_functional_loop_takes_one_more_variable) {
  add_loop_functions(1, "c1", "b1");
  add_loop_functions(2, "c2", "b2");
  TF_Output zero = constant("zero", int_scalar(0));
  TF_OperationDescription* description = start("While", "loop", NONE, NONE);
  TF_AddInputList(description, &zero, 1);
  TF_SetAttrFuncName(description, "cond", "c1", 2);
  TF_SetAttrFuncName(description, "body", "b1", 2);
  TF_Output loop = finish(description);
  set_attribute(loop, "cond", "\x52\x04\x0a\x02" "c2");
  set_attribute(loop, "body", "\x52\x04\x0a\x02" "b2");
  set_attribute(loop, "T", "\x0a\x04\x32\x02\x03\x03");
  TF_AddWhileInputHack(g, constant("five", int_scalar(5)), loop.oper, s);
  CHECK(TF_OperationNumOutputs(loop.oper) == 2);
  CHECK_TENSOR(fetch(out(loop.oper, 1)), "int[] 40");
}

// The way in which the Rust crate's optimisers train.
ON_GRAPH(a_reference_variable_trains) {
  TF_OperationDescription* description = start("VariableV2", "w", NONE, NONE);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrShape(description, "shape", NULL, 0);
  TF_Output w = finish(description), gradient;
  const TF_Operation* assign = add("Assign", "assign", w, constant("first", float_scalar(1))).oper;
  TF_Output loss = add("Square", "loss", add("Sub", "error", w, constant("wanted", float_scalar(5))), NONE);
  TF_AddGradients(g, &loss, 1, &w, 1, NULL, s, &gradient);
  description = start("ApplyGradientDescent", "step", w, constant("rate", float_scalar(0.25f)));
  TF_AddInput(description, gradient);
  const TF_Operation* step = finish(description).oper;
  TF_Session* session = new_session();
  for (int round = 0; round < 6; round++)
    TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, round ? &step : &assign, 1, NULL, s);
  CHECK_TENSOR(fetch_in(session, w, NONE, NULL, NONE, NULL), "float[] 4.875");
  end_session(session);
}

int main(int count, char** arguments) {
  begin(count, arguments);
  RUN(w1_w2_w3_f2_a_loop);
  RUN(w4_loops_nest);
  RUN(w5_w6_loops_that_fail);
  RUN(w5_a_condition_that_turns_out_to_be_no_scalar);
  RUN(w7_the_gradient_of_a_product);
  RUN(w8_w9_scopes);
  RUN(w10_no_gradient);
  RUN(w11_the_gradient_of_a_loop);
  RUN(integers_have_gradients_too);
  RUN(a_functional_loop_takes_one_more_variable);
  RUN(a_reference_variable_trains);
  return end();
}
