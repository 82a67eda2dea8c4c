#include "server/access.h"

#include "base/file.h"

#include <string.h>
#include <strings.h>

#define BLANKS " \t\r"

static rp_status hash(const void *data, size_t size, rp_secret *out_hash) {
    return SHA256(data, size, out_hash->bytes)
               ? RP_OK
               : rp_openssl_failure(RP_INTERNAL_ERROR, "cannot compute SHA-256");
}

typedef rp_status word_hasher(const char *word, size_t size, rp_secret *out_hash);

static rp_status hash_token(const char *word, size_t size, rp_secret *out_hash) {
    return size <= RP_MAX_TOKEN_BYTES
               ? hash(word, size, out_hash)
               : rp_fail(RP_INVALID_ARGUMENT, "a token has at most %d bytes", RP_MAX_TOKEN_BYTES);
}

static rp_status hash_fingerprint(const char *word, size_t size, rp_secret *out_hash) {
    rp_fingerprint fingerprint;
    RP_TRY(rp_fingerprint_parse(word, size, &fingerprint));
    return hash(fingerprint.text, strlen(fingerprint.text), out_hash);
}

/* "WORD [# NAME]". A name needs its mark, or half of a token with a blank in it would be logged. */
static rp_status add_line(const char *line, word_hasher *hash_word, rp_writer *list) {
    line += strspn(line, BLANKS);
    size_t size = strcspn(line, BLANKS);
    if (size == 0 || *line == '#') {
        return RP_OK;
    }
    const char *name = line + size + strspn(line + size, BLANKS);
    if (*name && *name != '#') {
        return rp_fail(RP_INVALID_ARGUMENT, "a line has one word, and then perhaps \"# NAME\"");
    }
    name += strspn(name, "#" BLANKS);
    rp_pass pass = {0};
    RP_TRY(hash_word(line, size, &pass.hash));
    rp_copy_printable(pass.name, sizeof pass.name,
                      (rp_bytes){(const uint8_t *)name, strcspn(name, "\r")});
    rp_write(list, &pass, sizeof pass);
    return rp_writer_status(list);
}

static rp_status load_list(const char *path, word_hasher *hash_word, rp_writer *list) {
    if (!path) {
        return RP_OK;
    }
    rp_writer content = {0};
    rp_status status = rp_file_read(path, &content);
    char *rest = (char *)content.data;
    for (int line = 1; rest && !status; line++) {
        status =
            rp_status_prefix(add_line(strsep(&rest, "\n"), hash_word, list), "%s:%d", path, line);
    }
    if (content.data) {
        OPENSSL_cleanse(content.data, content.size);
    }
    rp_writer_release(&content);
    RP_TRY(status);
    return list->size ? RP_OK : rp_fail(RP_INVALID_ARGUMENT, "%s lists nobody", path);
}

rp_status rp_access_load(const rp_server_options *options, rp_access *out_access) {
    *out_access = (rp_access){.authorize = options->authorize, .context = options->context};
    for (size_t i = 0; i < options->origin_count; i++) {
        const char *origin = options->origins ? options->origins[i] : NULL;
        const char *host = origin ? strstr(origin, "://") : NULL;
        if (!host || strpbrk(host + strlen("://"), "/*")) {
            return rp_fail(RP_INVALID_ARGUMENT, "the origin %s is not SCHEME://HOST[:PORT]",
                           origin ? origin : "NULL");
        }
        rp_write(&out_access->origins, origin, strlen(origin) + 1);
    }
    RP_TRY(rp_writer_status(&out_access->origins));
    RP_TRY(load_list(options->token_file, hash_token, &out_access->tokens));
    return load_list(options->allow_keys, hash_fingerprint, &out_access->keys);
}

void rp_access_release(rp_access *access) {
    rp_writer_release(&access->tokens);
    rp_writer_release(&access->keys);
    rp_writer_release(&access->origins);
}

bool rp_access_authenticates(const rp_access *access) {
    return access->tokens.size || access->keys.size || access->authorize;
}

bool rp_access_allows_origin(const rp_access *access, const char *origin) {
    const char *listed = (const char *)access->origins.data;
    for (size_t at = 0; at < access->origins.size; at += strlen(listed + at) + 1) {
        if (strcasecmp(listed + at, origin) == 0) {
            return true;
        }
    }
    return false;
}

/* Looks at every entry, wherever the match is. */
static rp_status check_listed(const rp_writer *list, const char *text, const char *kind,
                              const char *variable, rp_guest *guest) {
    if (list->size == 0) {
        return RP_OK;
    }
    if (!*text) {
        return rp_fail(RP_ACCESS_DENIED, "the server asks for a %s: set %s", kind, variable);
    }
    rp_secret given;
    RP_TRY(hash(text, strlen(text), &given));
    const rp_pass *passes = (const rp_pass *)list->data;
    const rp_pass *found = NULL;
    for (size_t i = 0; i < list->size / sizeof *passes; i++) {
        found = rp_secret_matches(&passes[i].hash, rp_secret_bytes(&given)) ? &passes[i] : found;
    }
    if (!found) {
        return rp_fail(RP_ACCESS_DENIED, "the server does not accept this %s", kind);
    }
    guest->name = *guest->name ? guest->name : found->name;
    return RP_OK;
}

static rp_status admit(const rp_access *access, const char *token, rp_guest *guest) {
    RP_TRY(*token ? hash(token, strlen(token), &guest->token) : RP_OK);
    RP_TRY(check_listed(&access->keys, guest->key.text, "key", "REPRISE_KEY", guest));
    RP_TRY(check_listed(&access->tokens, token, "token", "REPRISE_TOKEN", guest));
    const rp_visitor visitor = {.address = guest->address.text,
                                .fingerprint = guest->key.text,
                                .token = token,
                                .name = guest->name,
                                .device = guest->device};
    return access->authorize ? access->authorize(access->context, &visitor) : RP_OK;
}

rp_status rp_access_admit(const rp_access *access, rp_bytes token, rp_guest *guest) {
    char text[RP_MAX_TOKEN_BYTES + 1] = "";
    if (token.size > 0 && token.size < sizeof text) {
        memcpy(text, token.data, token.size);
    }
    rp_status status = strlen(text) == token.size
                           ? admit(access, text, guest)
                           : rp_fail(RP_ACCESS_DENIED, "a token has at most %d bytes, and no zero",
                                     RP_MAX_TOKEN_BYTES);
    OPENSSL_cleanse(text, sizeof text);
    return status;
}

bool rp_guests_match(const rp_guest *one, const rp_guest *other) {
    return rp_secret_matches(&one->token, rp_secret_bytes(&other->token)) &&
           strcmp(one->key.text, other->key.text) == 0 && one->device == other->device;
}
