/* Who may come in, and whom a client trusts. */
#include "tests/server/peers.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

TestSuite(access, .timeout = 120);

#define TRY(server, ...) try_serving((server).url, WITHIN(PATIENT_MS, __VA_ARGS__))

Test(access, a_missing_or_wrong_token_is_refused) {
    rp_server_options options = test_options("127.0.0.1:0");
    options.token_file = write_text("tokens", "# the team\nsesame # Ada\r\n\n  second\n");
    test_server server = start_server_with(options, test_limits());
    CHECK_FAILS(TRY(server, .token = NULL), RP_ACCESS_DENIED, "asks for a token", "REPRISE_TOKEN");
    static const char *const wrong[] = {"sesam", "sesame2", "Sesame", "sesame # Ada", "#"};
    for (size_t i = 0; i < RP_COUNT_OF(wrong); i++) {
        rp_status status = TRY(server, .token = wrong[i]);
        cr_assert_null(strstr(rp_status_message(status), wrong[i]));
        CHECK_FAILS(status, RP_ACCESS_DENIED, "does not accept this token");
    }
    raw_client *padded =
        raw_say(server.url, (rp_message){.token = BYTES("sesame\0x"), .device = 9});
    CHECK_FAILS(raw_next_error(padded, RP_REPLY_FATAL), RP_ACCESS_DENIED, "no zero");
    raw_vanish(padded);
    rp_device_info *devices = NULL;
    CHECK_FAILS(rp_device_list(server.url, NULL, &devices, &(size_t){0}), RP_ACCESS_DENIED,
                "token");
    cr_assert_eq(EVENTS(&server, "session_opened"), 0);
    cr_assert_eq(EVENTS(&server, "refused"), 8);

    CHECK_OK(TRY(server, .token = "sesame"));
    setenv("REPRISE_TOKEN", "second", 1);
    CHECK_OK(TRY(server, .token = NULL));
    stop_server(&server);
}

Test(access, keys_identify_both_ends_without_an_authority) {
    rp_fingerprint own;
    rp_fingerprint listed;
    rp_fingerprint other;
    const char *listed_key = make_key("listed", &listed);
    const char *other_key = make_key("other", &other);
    rp_server_options options = test_options("127.0.0.1:0");
    options.key = make_key("server", &own);
    options.allow_keys = write_text("keys", listed.text);
    test_server server = start_server_with(options, test_limits());
    cr_assert_str_eq(rp_server_fingerprint(server.server), own.text);

    CHECK_OK(TRY(server, .key = listed_key, .server_fingerprint = own.text));
    CHECK_FAILS(TRY(server, .key = other_key, .server_fingerprint = own.text), RP_ACCESS_DENIED,
                "does not accept this key");
    CHECK_FAILS(TRY(server, .server_fingerprint = own.text), RP_ACCESS_DENIED, "asks for a key");
    CHECK_FAILS(TRY(server, .key = listed_key, .server_fingerprint = other.text), RP_ACCESS_DENIED,
                own.text, "not the pinned one");
    CHECK_FAILS(TRY(server, .key = listed_key), RP_ACCESS_DENIED, "not trusted");
    char both[2 * sizeof own.text];
    snprintf(both, sizeof both, "%s,%s", other.text, own.text);
    CHECK_OK(TRY(server, .key = listed_key, .server_fingerprint = both));

    char plain[64];
    snprintf(plain, sizeof plain, "ws%s", strchr(server.url, ':'));
    CHECK_FAILS(try_serving(plain, WITHIN(PATIENT_MS, .server_fingerprint = own.text)),
                RP_INVALID_ARGUMENT, "only wss://");
    CHECK_FAILS(try_serving(plain, WITHIN(PATIENT_MS)), RP_UNAVAILABLE, "lost");
    cr_assert_eq(EVENTS(&server, "session_opened"), 2);
    stop_server(&server);
}

Test(access, a_key_is_private_and_never_replaces_a_file) {
    rp_fingerprint made;
    rp_fingerprint found;
    const char *path = make_key("key", &made);
    struct stat file;
    cr_assert(stat(path, &file) == 0 && (file.st_mode & 0777) == 0600);
    CHECK_FAILS(rp_key_generate(path, &found), RP_IO_ERROR, path, "exists");
    CHECK_OK(rp_key_fingerprint(path, &found));
    cr_assert_str_eq(found.text, made.text);
}

static void extend(X509 *certificate, int what, const char *value) {
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, what, value);
    cr_assert(extension && X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

/* For the key's holder, who is an authority unless it has a `host`. */
static const char *certify(const char *name, const char *key, const char *issuer_key,
                           const char *host) {
    rp_identity subject;
    rp_identity issuer;
    CHECK_OK(rp_identity_load(key, NULL, &subject));
    CHECK_OK(rp_identity_load(issuer_key, NULL, &issuer));
    X509 *certificate = subject.certificate;
    extend(certificate, host ? NID_subject_alt_name : NID_basic_constraints,
           host ? host : "CA:TRUE");
    cr_assert(!host || X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "O",
                                                  MBSTRING_ASC, (const uint8_t *)name, -1, -1, 0));
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "w");
    cr_assert(X509_sign(certificate, issuer.key, NULL) && PEM_write_X509(file, certificate));
    fclose(file);
    rp_identity_release(&subject);
    rp_identity_release(&issuer);
    return path;
}

Test(access, a_certificate_must_be_trusted_and_name_the_host) {
    signal(SIGPIPE, SIG_DFL);
    rp_fingerprint unused;
    const char *authority_key = make_key("authority key", &unused);
    const char *stranger_key = make_key("stranger key", &unused);
    const char *authority = certify("authority", authority_key, authority_key, NULL);
    const char *stranger = certify("stranger", stranger_key, stranger_key, NULL);
    rp_server_options options = test_options("127.0.0.1:0");
    options.tls_key = make_key("server key", &unused);
    options.tls_cert = certify("right", options.tls_key, authority_key, "IP:127.0.0.1");
    test_server server = start_server_with(options, test_limits());
    CHECK_OK(TRY(server, .ca = authority));
    CHECK_FAILS(TRY(server, .ca = NULL), RP_ACCESS_DENIED, "not trusted", "REPRISE_CA");
    CHECK_FAILS(TRY(server, .ca = stranger), RP_ACCESS_DENIED, "not trusted");
    CHECK_FAILS(TRY(server, .ca = scratch_path("absent")), RP_IO_ERROR, "absent");
    stop_server(&server);

    options.tls_cert = certify("wrong", options.tls_key, authority_key, "DNS:server.invalid");
    server = start_server_with(options, test_limits());
    CHECK_FAILS(TRY(server, .ca = authority), RP_ACCESS_DENIED, "mismatch");
    stop_server(&server);
    options.tls_cert = authority;
    CHECK_FAILS(create_with(options), RP_INVALID_ARGUMENT, "is not the key of");
}

Test(access, tensors_of_any_size_pass_through_tls) {
    enum {
        LARGEST = 9 << 20
    };
    rp_fingerprint pin;
    rp_server_options options = test_options("127.0.0.1:0");
    options.key = make_key("key", &pin);
    test_server server = start_server_with(options, test_limits());
    rp_client *client = NULL;
    CHECK_OK(
        rp_remote_connect(server.url, WITHIN(PATIENT_MS, .server_fingerprint = pin.text), &client));
    uint8_t *bytes = patterned_bytes(LARGEST, 0);
    for (rp_dim size = LARGEST; size > 0; size /= 3) {
        rp_array came;
        CHECK_OK(CALL(client, upload, X, &(rp_array){RP_U8, RP_SHAPE(size), bytes}));
        CHECK_OK(CALL(client, read, X, &came));
        cr_assert(rp_array_count(&came) == size && !memcmp(came.data, bytes, (size_t)size));
        rp_array_release(&came);
    }
    cr_assert_eq(EVENTS(&server, "session_resumed"), 0);
    free(bytes);
    client->api->close(client);
    stop_server(&server);
}

typedef struct visitors_book {
    pthread_mutex_t lock;
    char latest[256];
} visitors_book;

static rp_status allow_first_device(void *context, const rp_visitor *visitor) {
    visitors_book *book = context;
    pthread_mutex_lock(&book->lock);
    snprintf(book->latest, sizeof book->latest, "%.10s %s %s %s %u", visitor->address,
             visitor->fingerprint, visitor->token, visitor->name, visitor->device);
    pthread_mutex_unlock(&book->lock);
    return visitor->device == 0 ? RP_OK : rp_fail(RP_ACCESS_DENIED, "that device is booked");
}

Test(access, the_authorizer_sees_the_visitor_before_any_session_exists) {
    visitors_book book = {.lock = PTHREAD_MUTEX_INITIALIZER};
    rp_fingerprint pin;
    rp_fingerprint own;
    rp_server_options options = test_options("127.0.0.1:0");
    options.key = make_key("server", &pin);
    options.token_file = write_text("tokens", "sesame # Ada\n");
    options.authorize = allow_first_device;
    options.context = &book;
    test_server server = start_server_with(options, test_limits());
    const rp_device_options *client =
        WITHIN(PATIENT_MS, .token = "sesame", .key = make_key("client", &own),
               .server_fingerprint = pin.text);
    char text[256];
    snprintf(text, sizeof text, "%s/1", server.url);
    CHECK_FAILS(try_serving(text, client), RP_ACCESS_DENIED, "that device is booked");
    cr_assert_eq(EVENTS(&server, "session_opened"), 0);
    snprintf(text, sizeof text, "127.0.0.1: %s sesame Ada 1", own.text);
    pthread_mutex_lock(&book.lock);
    cr_assert_str_eq(book.latest, text);
    pthread_mutex_unlock(&book.lock);
    CHECK_OK(try_serving(server.url, client));
    stop_server(&server);
}

Test(access, only_listed_origins_may_connect) {
    rp_server_options options = test_options("127.0.0.1:0");
    options.origins = (const char *const[]){"https://notes.invalid"};
    options.origin_count = 1;
    test_server server = start_server_with(options, test_limits());
    CHECK_RESPONSE(server.url, "GET /" UPGRADE_HEADERS "Origin: https://notes.invalid\r\n\r\n",
                   " 101 ");
    CHECK_RESPONSE(server.url,
                   "GET /" UPGRADE_HEADERS "Origin: https://notes.invalid.invalid\r\n\r\n", "403");
    CHECK_RESPONSE(server.url, "GET /metrics HTTP/1.1\r\nOrigin: http://notes.invalid\r\n\r\n",
                   "403");
    stop_server(&server);
    options.origins = (const char *const[]){"*"};
    CHECK_FAILS(create_with(options), RP_INVALID_ARGUMENT, "SCHEME://HOST");
}

static bool is_secure(rp_server_options options) {
    rp_host host;
    CHECK_OK(rp_host_open(&options, &host));
    bool secure = rp_host_is_secure(&host);
    rp_host_close(&host);
    return secure;
}

/* With no descriptor to be had, nothing can listen even where the guard gives way. */
Test(access, beyond_loopback_needs_tls_and_authentication_or_else_insecure) {
    rp_server_options options = test_options("0.0.0.0:0");
    options.token_file = write_text("tokens", "sesame\n");
    cr_assert_not(is_secure(options));
    options.key = make_key("key", &(rp_fingerprint){0});
    cr_assert(is_secure(options));
    options.token_file = NULL;
    cr_assert_not(is_secure(options));

    options = test_options("0.0.0.0:0");
    options.insecure = true;
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    rp_status status = create_with(options);
    setrlimit(RLIMIT_NOFILE, &usual);
    CHECK_FAILS(status, RP_IO_ERROR, "cannot listen on 0.0.0.0:0", "open files");
}

Test(access, lists_that_cannot_be_meant_are_errors_that_quote_no_token) {
    rp_server_options options = test_options("127.0.0.1:0");
    options.token_file = write_text("empty", "# nobody yet\n");
    CHECK_FAILS(create_with(options), RP_INVALID_ARGUMENT, "lists nobody");
    options.token_file = write_text("blank", "good\nopen sesame\n");
    rp_status status = create_with(options);
    cr_assert_null(strstr(rp_status_message(status), "sesame"));
    CHECK_FAILS(status, RP_INVALID_ARGUMENT, "blank:2");
    options.token_file = scratch_path("absent");
    CHECK_FAILS(create_with(options), RP_NOT_FOUND, "absent");
    options.token_file = NULL;
    options.allow_keys = write_text("keys", "sha256:12\n");
    CHECK_FAILS(create_with(options), RP_INVALID_ARGUMENT, "needs --key");
    options.key = make_key("key", &(rp_fingerprint){0});
    CHECK_FAILS(create_with(options), RP_INVALID_ARGUMENT, "keys:1", "64 hexadecimal");
    options.key = options.allow_keys;
    CHECK_FAILS(create_with(options), RP_CORRUPT, "private key");
}

Test(access, the_tensors_of_another_session_do_not_exist) {
    test_server server = start_server();
    rp_client *owner = connect_client(server.url, PATIENT_MS);
    rp_client *other = connect_client(server.url, PATIENT_MS);
    upload_floats(owner, X, (const float[]){5}, 1);
    CHECK_OK(owner->api->sync(owner));
    rp_array array;
    CHECK_FAILS(CALL(other, read, X, &array), RP_NOT_FOUND, "no tensor 2");
    CHECK_FAILS(rp_remote_transfer(other, X, other, Y), RP_NOT_FOUND, "no tensor 2");
    CHECK_OK(CALL(other, release, X));
    CHECK_FAILS(other->api->sync(other), RP_NOT_FOUND, "no tensor 2");
    cr_assert_eq(read_float(owner, X), 5);
    owner->api->close(owner);
    other->api->close(other);
    stop_server(&server);
}
