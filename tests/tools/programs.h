/* Running the programs as a user does, in the test's scratch folder. */
#ifndef RP_TESTS_TOOLS_PROGRAMS_H
#define RP_TESTS_TOOLS_PROGRAMS_H

#include "tests/support/check.h"
#include "tests/support/files.h"

#include <jansson.h>
#include <sys/types.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* For a suite's `.init`. */
void enter_scratch_folder(void);

/* The first word names a program of the build, or is a path from the root. Descriptors of -1 stand
 * for files that finish_program reads. The program dies with the test. */
pid_t start_program(const char *const *words, int output, int errors);
/* Waits, and gives the exit code. */
int finish_program(pid_t program);

/* What the latest finished program wrote. */
const char *last_output(void);
const char *last_errors(void);
/* The value of a key of its JSON, with "/" between nested keys and indices. */
json_t *json_at(const char *path);
double number_at(const char *path);
const char *text_at(const char *path);

/* The program succeeds, with nothing on standard error. */
#define RUN(...) run_program(WORDS(__VA_ARGS__))
void run_program(const char *const *words);

/* The program exits with `code` and one line on standard error, which holds `cause`. */
#define RUN_FAILS(code, cause, ...)                                                                \
    check_failure(start_program(WORDS(__VA_ARGS__), -1, -1), code, cause)
void check_failure(pid_t program, int code, const char *cause);

#define CHECK_CONTAINS(text, piece)                                                                \
    cr_assert(strstr(text, piece), "\"%s\" is not in \"%s\"", piece, text)

typedef struct server {
    pid_t process;
    char url[64];
} server;

/* `reprise serve` on a free loopback port. */
server start_server(const char *device);
/* The same, with all of its command line. */
server start_server_with(const char *const *words);
/* It must exit with 0. */
void stop_server(const server *running, int signal_number);

#endif
