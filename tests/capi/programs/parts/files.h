// Behaviours V and FS, for extensions.cc.

// A path below the working folder; the last two stay valid.
static const char* below(const char* scheme, const char* name) {
  static char paths[2][4400], folder[4096];
  static int turn;
  snprintf(paths[turn ^= 1], sizeof *paths, "%s%s%s/%s", scheme, *scheme ? "://" : "", getcwd(folder, sizeof folder), name);
  return paths[turn];
}

static void write_file(const char* path) {
  TF_WritableFileHandle* file;
  TF_NewWritableFile(path, &file, s);
  if (TF_GetCode(s) != TF_OK) return;
  TF_AppendWritableFile(file, "as\0df", 5, s);
  TF_FlushWritableFile(file, s);
  OK();
  TF_SyncWritableFile(file, s);
  OK();
  TF_CloseWritableFile(file, s);
}

static void use_files(const char* scheme) {
  TF_FileStatistics facts;
  TF_CreateDir(below(scheme, "folder"), s);
  OK();
  write_file(below(scheme, "folder/file"));
  TF_StringStream* names = TF_GetChildren(below(scheme, "folder"), s);
  const char* name;
  CHECK(TF_StringStreamNext(names, &name) && !strcmp(name, "file"));
  CHECK(!TF_StringStreamNext(names, &name) && !name);
  TF_StringStreamDone(names);
  TF_FileStat(below(scheme, "folder/file"), &facts, s);
  CHECK(facts.length == 5 && !facts.is_directory && facts.mtime_nsec > 946684800000000000);

  TF_DeleteDir(below(scheme, "folder"), s);
  EXPECT(TF_FAILED_PRECONDITION);
  TF_CreateDir(below(scheme, "folder"), s);
  EXPECT(TF_ALREADY_EXISTS);
  TF_CreateDir(below(scheme, "no/parent"), s);
  EXPECT(TF_NOT_FOUND);
  TF_FileStat(below(scheme, "folder/file/under"), &facts, s);
  EXPECT(TF_FAILED_PRECONDITION);
  TF_DeleteFile(below(scheme, "folder/file"), s);
  TF_DeleteDir(below(scheme, "folder"), s);
  OK();

  int64_t files = -1, folders = -1;
  TF_CreateDir(below(scheme, "folder"), s);
  write_file(below(scheme, "folder/file"));
  TF_DeleteRecursively(below(scheme, "folder"), &files, &folders, s);
  OK();
  CHECK(files == 0 && folders == 0);
  TF_DeleteRecursively(below(scheme, "folder"), &files, &folders, s);
  EXPECT(TF_NOT_FOUND);
  CHECK(files == 0 && folders == 1);
}

static void v2_v3_files(void) { use_files(""); }

static void v1_v6_temporary_names_and_libraries(void) {
  TF_StringStream* folders = TF_GetLocalTempDirectories();
  const char* folder;
  CHECK(TF_StringStreamNext(folders, &folder) && !access(folder, W_OK));
  TF_StringStreamDone(folders);
  char* name = TF_GetTempFileName("txt");
  CHECK_TEXT(name + strlen(name) - 4, ".txt");
  SHOW(unlink(name));
  free(name);
  CHECK(!TF_LoadSharedLibrary("no_such_library.so", s));
  EXPECT_NAMING(TF_NOT_FOUND, "no_such_library.so");
  void* library = TF_LoadSharedLibrary("libm.so.6", s);
  CHECK(((double (*)(double))TF_GetSymbolFromLibrary(library, "sqrt", s))(9) == 3);
  CHECK(!TF_GetSymbolFromLibrary(library, "no_such_symbol", s));
  EXPECT(TF_NOT_FOUND);
}

static void set_later(void* flag) { usleep(2000), *(int*)flag = 1; }

static void v4_v5_clocks_and_threads(void) {
  uint64_t seconds = TF_NowSeconds(), micros = TF_NowMicros(), nanos = TF_NowNanos();
  CHECK(seconds > 946684800 && micros / 1000000 - seconds < 60 && nanos / 1000000000 - seconds < 60);
  TF_ThreadOptions options = {1, 1, 1};
  TF_DefaultThreadOptions(&options);
  CHECK(options.stack_size == 0 && options.guard_size == 0 && options.numa_node == -1);
  int flag = 0;
  TF_JoinThread(TF_StartThread(&options, "a name that is too long for Linux", set_later, &flag));
  CHECK(flag);
}

static void fs1_fs6_a_plugin_serves_its_scheme(void) {
  TF_RegisterFilesystemPlugin(data_path("absent.so"), s);
  EXPECT(TF_NOT_FOUND);
  TF_RegisterFilesystemPlugin("libm.so.6", s);
  EXPECT_NAMING(TF_NOT_FOUND, "TF_InitPlugin");
  TF_CreateDir(below("mirror", "folder"), s);
  EXPECT(TF_UNIMPLEMENTED);
  TF_RegisterFilesystemPlugin(data_path("mirror.so"), s);
  OK();
  use_files("mirror");
  TF_RegisterFilesystemPlugin(data_path("mirror.so"), s);
  EXPECT(TF_ALREADY_EXISTS);

  write_file(below("mirror", "for_an_op"));
  const char* path = below("mirror", "for_an_op");
  TF_Tensor* name = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit((TF_TString*)TF_TensorData(name));
  TF_StringCopy((TF_TString*)TF_TensorData(name), path, strlen(path));
  TFE_Context* context = new_context(0);
  TFE_TensorHandle* handle = handle_of(name);
  CHECK_TENSOR(value_of(execute(op_on(context, "ReadFile", handle, NULL))), "type7[] 5:as");
  TFE_DeleteTensorHandle(handle);
  TFE_DeleteContext(context);
}

static void fs2_to_fs5_what_a_plugin_must_have(void) {
  const struct { const char* name; TF_Code loading, writing; } variants[] = {
      {"noallocate", TF_FAILED_PRECONDITION, TF_UNIMPLEMENTED}, {"nofree", TF_FAILED_PRECONDITION, TF_UNIMPLEMENTED},
      {"noscheme", TF_INVALID_ARGUMENT, TF_UNIMPLEMENTED},      {"abi", TF_FAILED_PRECONDITION, TF_UNIMPLEMENTED},
      {"notable", TF_FAILED_PRECONDITION, TF_UNIMPLEMENTED},    {"noinit", TF_FAILED_PRECONDITION, TF_UNIMPLEMENTED},
      {"nocleanup", TF_FAILED_PRECONDITION, TF_UNIMPLEMENTED},  {"nolength", TF_FAILED_PRECONDITION, TF_UNIMPLEMENTED},
      {"noreader", TF_FAILED_PRECONDITION, TF_UNIMPLEMENTED},   {"badinit", TF_UNAVAILABLE, TF_UNIMPLEMENTED},
      {"readonly", TF_OK, TF_UNIMPLEMENTED}, {"api", TF_OK, TF_OK}, {"short", TF_OK, TF_OK}, {"rich", TF_OK, TF_OK}};
  for (int index = 0; index < COUNT(variants); index++) {
    char second[64];
    snprintf(second, sizeof second, "after%s", variants[index].name);
    puts(second);
    setenv("PLUGIN_VARIANT", variants[index].name, 1);
    TF_RegisterFilesystemPlugin(data_path("mirror.so"), s);
    EXPECT(variants[index].loading);
    write_file(below(variants[index].name, "file"));
    EXPECT(variants[index].writing);
    write_file(below(second, "file"));
    EXPECT(index < 2 ? TF_UNIMPLEMENTED : TF_OK);
  }
  TF_CreateDir(below("short", "folder"), s);
  EXPECT(TF_UNIMPLEMENTED);
  int64_t files, folders;
  TF_DeleteRecursively(below("rich", "file"), &files, &folders, s);
  EXPECT(TF_PERMISSION_DENIED);
  CHECK(files == 4 && folders == 2);
}
