/* Each takes the words from its own name on, and gives the exit code. */
#ifndef RP_TOOLS_CLI_COMMANDS_H
#define RP_TOOLS_CLI_COMMANDS_H

int serve_command(const char *command, int argc, char **argv);
int run_command(const char *command, int argc, char **argv);
int compile_command(const char *command, int argc, char **argv);
int profile_command(const char *command, int argc, char **argv);
int check_command(const char *command, int argc, char **argv);
int inspect_command(const char *command, int argc, char **argv);
int cache_command(const char *command, int argc, char **argv);
int devices_command(const char *command, int argc, char **argv);
int keygen_command(const char *command, int argc, char **argv);

#endif
