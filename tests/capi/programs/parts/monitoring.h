// Behaviours M, for experimental.cc.

// It makes a metric, with the labels that follow, and runs `use` on a cell.
#define WITH_METRIC(Kind, count, ...)                                                                   \
  {                                                                                                     \
    auto* metric = TFE_MonitoringNew##Kind##count("test/" #Kind #count, BUCKETS s, "text", ##__VA_ARGS__); \
    OK();                                                                                               \
    CHECK(TFE_MonitoringGetCell##Kind##count(metric, ##__VA_ARGS__) ==                                  \
          TFE_MonitoringGetCell##Kind##count(metric, ##__VA_ARGS__));                                   \
    use(TFE_MonitoringGetCell##Kind##count(metric, ##__VA_ARGS__));                                     \
    TFE_MonitoringDelete##Kind##count(metric);                                                          \
  }
#define WITH_METRICS(Kind) WITH_METRIC(Kind, 0) WITH_METRIC(Kind, 1, "a") WITH_METRIC(Kind, 2, "a", "b")
#define BUCKETS

static void use(TFE_MonitoringCounterCell* cell) {
  CHECK(TFE_MonitoringCounterCellValue(cell) == 0);
  TFE_MonitoringCounterCellIncrementBy(cell, 1);
  TFE_MonitoringCounterCellIncrementBy(cell, 5);
  if (on_headrace()) TFE_MonitoringCounterCellIncrementBy(cell, -2);
  CHECK(TFE_MonitoringCounterCellValue(cell) == 6);
}

static void m1_m2_m7_counters(void) {
  WITH_METRICS(Counter)
  WITH_METRICS(Counter)  // The names are free again.
  TFE_MonitoringCounter1* counter = TFE_MonitoringNewCounter1("test/apart", s, "text", "label");
  use(TFE_MonitoringGetCellCounter1(counter, "one"));
  use(TFE_MonitoringGetCellCounter1(counter, "other"));
  if (on_headrace()) {
    CHECK(!TFE_MonitoringNewCounter0("test/apart", s, "text"));
    EXPECT_NAMING(TF_ALREADY_EXISTS, "test/apart");
  }
  TFE_MonitoringDeleteCounter1(counter);
}

static void use(TFE_MonitoringIntGaugeCell* cell) {
  TFE_MonitoringIntGaugeCellSet(cell, 1);
  TFE_MonitoringIntGaugeCellSet(cell, INT64_MIN);
  CHECK(TFE_MonitoringIntGaugeCellValue(cell) == INT64_MIN);
}

static void use(TFE_MonitoringBoolGaugeCell* cell) {
  CHECK(!TFE_MonitoringBoolGaugeCellValue(cell));
  TFE_MonitoringBoolGaugeCellSet(cell, true);
  CHECK(TFE_MonitoringBoolGaugeCellValue(cell));
}

static void use(TFE_MonitoringStringGaugeCell* cell) {
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_MonitoringStringGaugeCellSet(cell, "first");
  TFE_MonitoringStringGaugeCellSet(cell, "last\xff");
  TFE_MonitoringStringGaugeCellValue(cell, buffer);
  CHECK(buffer->length == 5 && !memcmp(buffer->data, "last\xff", 5));
  TF_DeleteBuffer(buffer);
}

static void m3_gauges(void) {
  WITH_METRICS(IntGauge)
  WITH_METRICS(BoolGauge)
  WITH_METRICS(StringGauge)
  WITH_METRIC(StringGauge, 3, "a", "b", "c")
  WITH_METRIC(StringGauge, 4, "a", "b", "c", "d")
}

static void use(TFE_MonitoringSamplerCell* cell) {
  TF_Buffer* buffer = TF_NewBuffer();
  TFE_MonitoringSamplerCellAdd(cell, 0.5);
  TFE_MonitoringSamplerCellAdd(cell, 1);
  TFE_MonitoringSamplerCellAdd(cell, 5);
  TFE_MonitoringSamplerCellValue(cell, buffer);
  show_message("HistogramProto", buffer);
}

#undef BUCKETS
#define BUCKETS buckets,

static void m4_m5_samplers(void) {
  TFE_MonitoringBuckets* buckets = TFE_MonitoringNewExponentialBuckets(1, 2, 2);
  WITH_METRICS(Sampler)
  TFE_MonitoringDeleteBuckets(buckets);
}
