// A filesystem plugin: `mirror:///a/b` is the local file /a/b. It is both C and C++.
// With PLUGIN_VARIANT set, its first scheme has that name and that peculiarity, and a second follows.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"

#define NEW(type) ((type*)calloc(1, sizeof(type)))
#define FS const TF_Filesystem* filesystem
#define DESCRIPTOR(file) ((int)(intptr_t)(file)->plugin_file)

static bool report(bool is_done, const char* path, TF_Status* status) {
  if (is_done) TF_SetStatus(status, TF_OK, "");
  else TF_SetStatusFromIOError(status, errno, path);
  return is_done;
}

static int open_file(const char* path, int flags, TF_Status* status) {
  struct stat facts;
  int descriptor = open(path, flags, 0666);
  if (descriptor >= 0 && !fstat(descriptor, &facts) && S_ISDIR(facts.st_mode))
    close(descriptor), descriptor = -1, errno = EISDIR;
  report(descriptor >= 0, path, status);
  return descriptor;
}

static void new_reader(FS, const char* path, TF_RandomAccessFile* file, TF_Status* status) {
  file->plugin_file = (void*)(intptr_t)open_file(path, O_RDONLY, status);
}

static int64_t read_at(const TF_RandomAccessFile* file, uint64_t offset, size_t n, char* buffer, TF_Status* status) {
  ssize_t count = pread(DESCRIPTOR(file), buffer, n, offset);
  if (report(count >= 0, "read", status) && (size_t)count < n) TF_SetStatus(status, TF_OUT_OF_RANGE, "the end");
  return count;
}

static void end_reader(TF_RandomAccessFile* file) { close(DESCRIPTOR(file)); }

static void new_writer(FS, const char* path, TF_WritableFile* file, TF_Status* status) {
  file->plugin_file = (void*)(intptr_t)open_file(path, O_WRONLY | O_CREAT | O_TRUNC, status);
}

static void new_appender(FS, const char* path, TF_WritableFile* file, TF_Status* status) {
  file->plugin_file = (void*)(intptr_t)open_file(path, O_WRONLY | O_CREAT | O_APPEND, status);
}

static void append(const TF_WritableFile* file, const char* buffer, size_t n, TF_Status* status) {
  report(write(DESCRIPTOR(file), buffer, n) == (ssize_t)n, "write", status);
}

static int64_t tell(const TF_WritableFile* file, TF_Status* status) { return lseek(DESCRIPTOR(file), 0, SEEK_END); }
static void close_writer(const TF_WritableFile* file, TF_Status* status) { TF_SetStatus(status, TF_OK, ""); }
static void end_writer(TF_WritableFile* file) { close(DESCRIPTOR(file)); }

typedef struct { void* data; uint64_t length; } Region;

static void new_region(FS, const char* path, TF_ReadOnlyMemoryRegion* region, TF_Status* status) {
  int descriptor = open_file(path, O_RDONLY, status);
  if (descriptor < 0) return;
  Region found = {NULL, (uint64_t)lseek(descriptor, 0, SEEK_END)};
  found.data = mmap(NULL, found.length, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (report(found.data != MAP_FAILED, path, status)) *(Region*)(region->plugin_memory_region = NEW(Region)) = found;
  close(descriptor);
}

static const void* region_data(const TF_ReadOnlyMemoryRegion* x) { return ((Region*)x->plugin_memory_region)->data; }
static uint64_t region_length(const TF_ReadOnlyMemoryRegion* x) { return ((Region*)x->plugin_memory_region)->length; }

static void end_region(TF_ReadOnlyMemoryRegion* region) {
  munmap((void*)region_data(region), region_length(region));
  free(region->plugin_memory_region);
}

static void create_dir(FS, const char* path, TF_Status* status) { report(!mkdir(path, 0777), path, status); }
static void delete_file(FS, const char* path, TF_Status* status) { report(!unlink(path), path, status); }
static void delete_dir(FS, const char* path, TF_Status* status) { report(!rmdir(path), path, status); }
static void path_exists(FS, const char* path, TF_Status* status) { report(!access(path, F_OK), path, status); }

static void stat_path(FS, const char* path, TF_FileStatistics* found, TF_Status* status) {
  struct stat facts;
  if (!report(!stat(path, &facts), path, status)) return;
  found->length = facts.st_size;
  found->mtime_nsec = facts.st_mtime * 1000000000LL;
  found->is_directory = S_ISDIR(facts.st_mode);
}

static int is_child(const struct dirent* entry) { return strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."); }

static int get_children(FS, const char* path, char*** entries, TF_Status* status) {
  struct dirent** found;
  int count = scandir(path, &found, is_child, alphasort);
  if (!report(count >= 0, path, status)) return -1;
  *entries = (char**)calloc(count + 1, sizeof(char*));
  for (int index = 0; index < count; index++) (*entries)[index] = strdup(found[index]->d_name), free(found[index]);
  free(found);
  return count;
}

// The variant `rich` has these too, where the others rely on fallbacks.
static char* translate_name(FS, const char* uri) { return strdup(strstr(uri, "://") + 3); }

static bool paths_exist(FS, char** paths, int count, TF_Status** statuses) {
  bool all = true;
  for (int index = 0; index < count; index++) all &= report(!access(paths[index], F_OK), paths[index], statuses[index]);
  return all;
}

static void refuse_to_delete(FS, const char* path, uint64_t* files, uint64_t* folders, TF_Status* status) {
  *files = 4, *folders = 2;
  TF_SetStatus(status, TF_PERMISSION_DENIED, "never");
}

// It keeps one option, and hands that over when it is read.
static TF_Filesystem_Option* kept;

static void set_options(FS, const TF_Filesystem_Option* options, int count, TF_Status* status) {
  if (count != 1 || strcmp(options->name, "known")) return TF_SetStatus(status, TF_NOT_FOUND, options->name);
  TF_Filesystem_Option_Value* value = (kept = NEW(TF_Filesystem_Option))->value = NEW(TF_Filesystem_Option_Value);
  *value = *options->value;
  value->values = (TF_Filesystem_Option_Value_Union*)calloc(value->num_values, sizeof *value->values);
  for (int index = 0; index < value->num_values; index++) {
    value->values[index] = options->value->values[index];
    if (value->type_tag == TF_Filesystem_Option_Type_Buffer)
      value->values[index].buffer_val.buf = strdup(value->values[index].buffer_val.buf);
  }
}

static void get_option(FS, const char* key, TF_Filesystem_Option** option, TF_Status* status) {
  if (!(*option = kept)) TF_SetStatus(status, TF_NOT_FOUND, key);
  kept = NULL;
}

static void init(TF_Filesystem* filesystem, TF_Status* status) { TF_SetStatus(status, TF_OK, ""); }
static void fail_init(TF_Filesystem* filesystem, TF_Status* status) { TF_SetStatus(status, TF_UNAVAILABLE, "away"); }
static void cleanup(TF_Filesystem* filesystem) {}

static void describe(TF_FilesystemPluginOps* ops, const char* scheme) {
  TF_SetFilesystemVersionMetadata(ops);
  ops->scheme = strdup(scheme);
  TF_FilesystemOps* own = ops->filesystem_ops = NEW(TF_FilesystemOps);
  own->init = init, own->cleanup = cleanup, own->new_random_access_file = new_reader;
  own->new_writable_file = new_writer, own->new_appendable_file = new_appender;
  own->new_read_only_memory_region_from_file = new_region;
  own->create_dir = create_dir, own->delete_file = delete_file, own->delete_dir = delete_dir;
  own->path_exists = path_exists, own->stat = stat_path, own->get_children = get_children;
  TF_RandomAccessFileOps* reader = ops->random_access_file_ops = NEW(TF_RandomAccessFileOps);
  reader->cleanup = end_reader, reader->read = read_at;
  TF_WritableFileOps* writer = ops->writable_file_ops = NEW(TF_WritableFileOps);
  writer->cleanup = end_writer, writer->append = append, writer->tell = tell, writer->close = close_writer;
  TF_ReadOnlyMemoryRegionOps* region = ops->read_only_memory_region_ops = NEW(TF_ReadOnlyMemoryRegionOps);
  region->cleanup = end_region, region->data = region_data, region->length = region_length;
}

#define IS(name) (!strcmp(variant, name))
#define DROP(pointer) (free(pointer), (pointer) = NULL)

void TF_InitPlugin(TF_FilesystemPluginInfo* info) {
  const char* variant = getenv("PLUGIN_VARIANT") ? getenv("PLUGIN_VARIANT") : "mirror";
  info->plugin_memory_allocate = IS("noallocate") ? NULL : malloc;
  info->plugin_memory_free = IS("nofree") ? NULL : free;
  if (IS("noallocate") || IS("nofree")) return;
  info->num_schemes = IS("mirror") ? 1 : 2;
  TF_FilesystemPluginOps* ops = info->ops = (TF_FilesystemPluginOps*)calloc(2, sizeof *ops);
  describe(ops, variant);
  char second[64];
  snprintf(second, sizeof second, "after%s", variant);
  if (!IS("mirror")) describe(ops + 1, second);
  TF_FilesystemOps* own = ops->filesystem_ops;
  if (IS("noscheme")) DROP(ops->scheme);
  if (IS("abi")) ops->writable_file_ops_abi = 1;
  if (IS("api")) ops->filesystem_ops_api = 1;
  if (IS("notable")) DROP(ops->filesystem_ops);
  if (IS("noinit")) own->init = NULL;
  if (IS("nocleanup")) ops->writable_file_ops->cleanup = NULL;
  if (IS("nolength")) ops->read_only_memory_region_ops->length = NULL;
  if (IS("noreader")) DROP(ops->random_access_file_ops);
  if (IS("badinit")) own->init = fail_init;
  if (IS("short")) ops->filesystem_ops_size = offsetof(TF_FilesystemOps, create_dir);
  if (IS("readonly")) DROP(ops->writable_file_ops), own->new_writable_file = own->new_appendable_file = NULL;
  if (IS("rich")) {
    own->translate_name = translate_name, own->paths_exist = paths_exist, own->delete_recursively = refuse_to_delete;
    own->set_filesystem_configuration = set_options, own->get_filesystem_configuration_option = get_option;
  }
}
