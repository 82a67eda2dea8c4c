#include "tests/tools/programs.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static rp_writer output_text;
static rp_writer error_text;
static json_t *output_json;

void enter_scratch_folder(void) {
    cr_assert_eq(chdir(scratch_path("")), 0);
    setenv("REPRISE_CACHE", scratch_path("cache.db"), 1);
    unsetenv("REPRISE_LOG");
}

static int create_file(const char *name) {
    int file = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    cr_assert_geq(file, 0);
    return file;
}

pid_t start_program(const char *const *words, int output, int errors) {
    char path[4096];
    snprintf(path, sizeof path, *words[0] == '/' ? "%s" : RP_TEST_PROGRAMS "/%s", words[0]);
    int files[2] = {create_file("stdout"), create_file("stderr")};
    pid_t program = fork();
    if (program == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(output >= 0 ? output : files[0], STDOUT_FILENO);
        dup2(errors >= 0 ? errors : files[1], STDERR_FILENO);
        execv(path, (char *const *)words);
        _exit(127);
    }
    close(files[0]);
    close(files[1]);
    cr_assert_gt(program, 0);
    return program;
}

int finish_program(pid_t program) {
    int status = 0;
    cr_assert_eq(waitpid(program, &status, 0), program);
    rp_writer_release(&output_text);
    rp_writer_release(&error_text);
    json_decref(output_json);
    output_text = content_of("stdout");
    error_text = content_of("stderr");
    output_json = json_loads(last_output(), 0, NULL);
    cr_assert(WIFEXITED(status), "signal %d ended it: %s", WTERMSIG(status), last_errors());
    return WEXITSTATUS(status);
}

const char *last_output(void) {
    return (const char *)output_text.data;
}

const char *last_errors(void) {
    return (const char *)error_text.data;
}

json_t *json_at(const char *path) {
    json_t *value = output_json;
    while (*path) {
        size_t length = strcspn(path, "/");
        value = json_is_array(value) ? json_array_get(value, strtoul(path, NULL, 10))
                                     : json_object_getn(value, path, length);
        path += length + (path[length] == '/');
    }
    return value;
}

double number_at(const char *path) {
    cr_assert(json_is_number(json_at(path)), "no number at %s in %s", path, last_output());
    return json_number_value(json_at(path));
}

const char *text_at(const char *path) {
    cr_assert(json_is_string(json_at(path)), "no string at %s in %s", path, last_output());
    return json_string_value(json_at(path));
}

void run_program(const char *const *words) {
    int code = finish_program(start_program(words, -1, -1));
    cr_assert(code == 0 && error_text.size == 0, "%s %s gave %d: %s", words[0], words[1], code,
              last_errors());
}

void check_failure(pid_t program, int code, const char *cause) {
    int actual = finish_program(program);
    cr_assert_eq(actual, code, "exit code %d for \"%s\": %s", actual, cause, last_errors());
    CHECK_CONTAINS(last_errors(), cause);
    cr_assert_eq(strcspn(last_errors(), "\n") + 1, error_text.size, "not one line: %s",
                 last_errors());
}

server start_server(const char *device) {
    return start_server_with(
        WORDS("reprise", "serve", "--listen", "127.0.0.1:0", "--device", device));
}

server start_server_with(const char *const *words) {
    int ends[2];
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    server running = {.process = start_program(words, ends[1], STDERR_FILENO)};
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    cr_assert_eq(fscanf(output, "listening on %63s", running.url), 1);
    fclose(output);
    CHECK_CONTAINS(running.url, "://127.0.0.1:");
    return running;
}

void stop_server(const server *running, int signal_number) {
    int status = -1;
    cr_assert_eq(kill(running->process, signal_number), 0);
    cr_assert_eq(waitpid(running->process, &status, 0), running->process);
    cr_assert_eq(status, 0);
}
