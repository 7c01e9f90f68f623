// Statuses. Every function takes a null one, so that a caller who ignores errors is safe.
#include <errno.h>
#include <stdio.h>

typedef struct Payload { struct Payload* next; char *key, *value; } Payload;
struct TSL_Status { TF_Code code; char* message; Payload* payloads; };

TF_Status* TF_NewStatus(void) { return calloc(1, sizeof(TF_Status)); }

void TF_SetStatus(TF_Status* target, TF_Code code, const char* message) {
  if (!target || (code == TF_OK && target->code == TF_OK)) return;
  char* copy = code != TF_OK && message ? strdup(message) : NULL;  // It may be the old message.
  free(target->message);
  for (Payload *each = target->payloads, *next; each; each = next) {
    next = each->next;
    free(each->key);
    free(each->value);
    free(each);
  }
  *target = (TF_Status){(unsigned)code > TF_UNAUTHENTICATED ? TF_UNKNOWN : code, copy, NULL};
}

void TF_DeleteStatus(TF_Status* target) {
  TF_SetStatus(target, TF_OK, NULL);
  free(target);
}

TF_Code TF_GetCode(const TF_Status* source) { return source ? source->code : TF_INVALID_ARGUMENT; }

const char* TF_Message(const TF_Status* source) {
  return !source ? "the status is null" : source->message ? source->message : "";
}

void TF_SetPayload(TF_Status* target, const char* key, const char* value) {
  if (!target || target->code == TF_OK || !key || !value) return;
  Payload** place = &target->payloads;
  while (*place && strcmp((*place)->key, key)) place = &(*place)->next;
  Payload *old = *place, *added = malloc(sizeof(Payload));
  if (!added) return;
  *added = (Payload){old ? old->next : NULL, strdup(key), strdup(value)};
  Payload* dropped = added;
  if (added->key && added->value) *place = added, dropped = old;
  if (dropped) free(dropped->key), free(dropped->value), free(dropped);
}

void TF_ForEachPayload(const TF_Status* source, TF_PayloadVisitor visitor, void* capture) {
  for (Payload* each = source && visitor ? source->payloads : NULL; each; each = each->next)
    visitor(each->key, each->value, capture);
}

static TF_Code code_of_errno(int number) {
  static const struct { TF_Code code; int numbers[16]; } groups[] = {
      {TF_INVALID_ARGUMENT, {EINVAL, ENAMETOOLONG, E2BIG, EDESTADDRREQ, EDOM, EFAULT, EILSEQ,
                             ENOPROTOOPT, ENOSTR, ENOTSOCK, ENOTTY, EPROTOTYPE, ESPIPE}},
      {TF_DEADLINE_EXCEEDED, {ETIMEDOUT, ETIME}},
      {TF_NOT_FOUND, {ENODEV, ENOENT, ENXIO, ESRCH}},
      {TF_ALREADY_EXISTS, {EEXIST, EADDRNOTAVAIL, EALREADY}},
      {TF_PERMISSION_DENIED, {EPERM, EACCES, EROFS}},
      {TF_FAILED_PRECONDITION, {ENOTEMPTY, EISDIR, ENOTDIR, EADDRINUSE, EBADF, EBUSY, ECHILD,
                                EISCONN, ENOTBLK, ENOTCONN, EPIPE, ESHUTDOWN, ETXTBSY}},
      {TF_RESOURCE_EXHAUSTED, {ENOSPC, EDQUOT, EMFILE, EMLINK, ENFILE, ENOBUFS, ENODATA, ENOMEM,
                               ENOSR, EUSERS}},
      {TF_OUT_OF_RANGE, {EFBIG, EOVERFLOW, ERANGE}},
      {TF_UNIMPLEMENTED, {ENOSYS, ENOTSUP, EAFNOSUPPORT, EPFNOSUPPORT, EPROTONOSUPPORT,
                          ESOCKTNOSUPPORT, EXDEV}},
      {TF_UNAVAILABLE, {EAGAIN, ECONNREFUSED, ECONNABORTED, ECONNRESET, EINTR, EHOSTDOWN,
                        EHOSTUNREACH, ENETDOWN, ENETRESET, ENETUNREACH, ENOLCK, ENOLINK, ENONET}},
      {TF_ABORTED, {EDEADLK, ESTALE}},
      {TF_CANCELLED, {ECANCELED}},
  };
  for (size_t group = 0; group < sizeof groups / sizeof *groups; group++)
    for (const int* each = groups[group].numbers; *each; each++)
      if (*each == number) return groups[group].code;
  return number ? TF_UNKNOWN : TF_OK;
}

void TF_SetStatusFromIOError(TF_Status* target, int error_code, const char* context) {
  char* message;
  int before = errno;
  errno = error_code;  // For %m, which unlike strerror is safe in threads.
  if (asprintf(&message, "%s; %m", context ? context : "") < 0) message = NULL;
  TF_SetStatus(target, code_of_errno(error_code), message);
  free(message);
  errno = before;
}
