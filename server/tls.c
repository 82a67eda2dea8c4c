#include "server/tls.h"

#include "base/arithmetic.h"
#include "base/library.h"

#include <arpa/inet.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(TLS_client_method) X(SSL_CTX_new) X(SSL_CTX_free) X(SSL_CTX_ctrl) X(SSL_CTX_set_options)     \
    X(SSL_CTX_use_cert_and_key) X(SSL_CTX_set_verify) X(SSL_CTX_set_num_tickets)                   \
    X(SSL_CTX_load_verify_file) X(SSL_CTX_set_default_verify_paths)                                \
    X(SSL_new) X(SSL_free) X(SSL_ctrl) X(SSL_set_bio) X(SSL_get0_param) X(SSL_connect)             \
    X(SSL_get_error) X(SSL_get_verify_result) X(SSL_get0_peer_certificate)                         \
    X(SSL_read_ex) X(SSL_write_ex) X(SSL_pending)
/* clang-format on */

static struct { FUNCTIONS(RP_LIBRARY_FIELD) } ssl;

static rp_status load(void) {
    static const char *const names[] = {FUNCTIONS(RP_LIBRARY_NAME)};
    static rp_library library = {.file = "libssl.so." RP_QUOTE_EXPANDED(OPENSSL_SHLIB_VERSION),
                                 .names = names,
                                 .count = RP_COUNT_OF(names),
                                 .table = &ssl};
    return rp_library_load(&library);
}

/* Without resumed TLS sessions, every connection proves its keys anew. */
static rp_status set_up(SSL_CTX *context, const rp_identity *identity) {
    ssl.SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    ssl.SSL_CTX_ctrl(context, SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF, NULL);
    bool done = ssl.SSL_CTX_set_num_tickets(context, 0) &&
                ssl.SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, NULL) &&
                (!identity->key || ssl.SSL_CTX_use_cert_and_key(context, identity->certificate,
                                                                identity->key, identity->chain, 1));
    return done ? RP_OK : rp_openssl_failure(RP_INVALID_ARGUMENT, "TLS cannot use the key");
}

/* The handshake proves that the client holds the key, whoever has signed its certificate. */
static int accept_any_certificate(int verified, X509_STORE_CTX *store) {
    (void)verified, (void)store;
    return 1;
}

rp_status rp_tls_set_up_server(SSL_CTX *context, const rp_identity *identity, bool ask_for_key) {
    RP_TRY(load());
    ssl.SSL_CTX_set_verify(context, ask_for_key ? SSL_VERIFY_PEER : SSL_VERIFY_NONE,
                           accept_any_certificate);
    return set_up(context, identity);
}

rp_fingerprint rp_tls_peer(const SSL *connection) {
    rp_status missing = connection ? load() : RP_OK;
    const X509 *shown = connection && !missing ? ssl.SSL_get0_peer_certificate(connection) : NULL;
    rp_status_free(missing);
    return rp_fingerprint_of(shown ? X509_get0_pubkey(shown) : NULL);
}

struct rp_tls {
    SSL *connection;
    int socket;
    rp_writer pins; /* of rp_fingerprint */
};

/* OpenSSL's own way to write to a socket raises SIGPIPE. */
static int write_quietly(BIO *output, const char *data, int size) {
    ssize_t sent = send(((rp_tls *)BIO_get_data(output))->socket, data, (size_t)size, MSG_NOSIGNAL);
    BIO_clear_retry_flags(output);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR)) {
        BIO_set_retry_write(output);
    }
    return (int)sent;
}

static long control_output(BIO *output, int command, long number, void *pointer) {
    (void)output, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *quiet_output;

static void define_quiet_output(void) {
    quiet_output = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "quiet socket");
    if (quiet_output) {
        BIO_meth_set_write(quiet_output, write_quietly);
        BIO_meth_set_ctrl(quiet_output, control_output);
    }
}

static bool attach_socket(rp_tls *tls) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, define_quiet_output);
    BIO *input = BIO_new_socket(tls->socket, BIO_NOCLOSE);
    BIO *output = quiet_output ? BIO_new(quiet_output) : NULL;
    if (output) {
        BIO_set_data(output, tls);
    }
    ssl.SSL_set_bio(tls->connection, input, output);
    return input && output;
}

static bool expect_host(SSL *connection, const char *host) {
    X509_VERIFY_PARAM *expected = ssl.SSL_get0_param(connection);
    struct in6_addr numeric;
    if (inet_pton(AF_INET, host, &numeric) == 1 || inet_pton(AF_INET6, host, &numeric) == 1) {
        return X509_VERIFY_PARAM_set1_ip_asc(expected, host);
    }
    X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_host(expected, host, 0) &&
           ssl.SSL_ctrl(connection, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                        (void *)host);
}

static rp_status read_pins(const char *list, rp_writer *pins) {
    for (const char *next = list; next; next = *next ? next + 1 : NULL) {
        size_t size = strcspn(next, ",");
        rp_fingerprint pin;
        RP_TRY(rp_status_prefix(rp_fingerprint_parse(next, size, &pin), "the pinned key"));
        rp_write(pins, &pin, sizeof pin);
        next += size;
    }
    return rp_writer_status(pins);
}

static rp_status set_up_client(SSL_CTX *context, const rp_tls_settings *settings) {
    if (settings->ca && !ssl.SSL_CTX_load_verify_file(context, settings->ca)) {
        return rp_status_prefix(rp_openssl_failure(RP_IO_ERROR, "cannot read certificates"), "%s",
                                settings->ca);
    }
    if (!settings->ca && !settings->fingerprints) {
        ssl.SSL_CTX_set_default_verify_paths(context);
    }
    bool pins_suffice = settings->fingerprints && !settings->ca;
    ssl.SSL_CTX_set_verify(context, SSL_VERIFY_PEER, pins_suffice ? accept_any_certificate : NULL);
    ssl.SSL_CTX_ctrl(context, SSL_CTRL_MODE,
                     SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER, NULL);
    rp_identity identity = {0};
    rp_status status = settings->key ? rp_identity_load(settings->key, NULL, &identity) : RP_OK;
    status = status ? status : set_up(context, &identity);
    rp_identity_release(&identity);
    return status;
}

static rp_status prepare(rp_tls *tls, const rp_tls_settings *settings, const char *host) {
    RP_TRY(read_pins(settings->fingerprints, &tls->pins));
    SSL_CTX *context = ssl.SSL_CTX_new(ssl.TLS_client_method());
    rp_status status = context ? set_up_client(context, settings) : RP_OK;
    tls->connection = context && !status ? ssl.SSL_new(context) : NULL;
    ssl.SSL_CTX_free(context);
    RP_TRY(status);
    return tls->connection && attach_socket(tls) && expect_host(tls->connection, host)
               ? RP_OK
               : rp_openssl_failure(RP_INTERNAL_ERROR, "cannot set up TLS");
}

rp_status rp_tls_create(const rp_tls_settings *settings, const char *host, int socket,
                        rp_tls **out_tls) {
    RP_TRY(load());
    rp_tls *tls = calloc(1, sizeof *tls);
    if (!tls) {
        return rp_out_of_memory();
    }
    tls->socket = socket;
    rp_status status = prepare(tls, settings, host);
    if (status) {
        rp_tls_release(tls);
        return status;
    }
    *out_tls = tls;
    return RP_OK;
}

void rp_tls_release(rp_tls *tls) {
    if (tls) {
        ssl.SSL_free(tls->connection);
        rp_writer_release(&tls->pins);
        free(tls);
    }
}

static rp_status check_pins(const rp_tls *tls) {
    rp_fingerprint shown = rp_tls_peer(tls->connection);
    bool trusted = tls->pins.size == 0;
    for (size_t offset = 0; offset < tls->pins.size; offset += sizeof shown) {
        trusted |= strcmp((const char *)tls->pins.data + offset, shown.text) == 0;
    }
    return trusted ? RP_OK
                   : rp_fail(RP_ACCESS_DENIED,
                             "the server's key is %s, which is not the pinned one", shown.text);
}

rp_status rp_tls_shake_hands(rp_tls *tls, short *out_events) {
    ERR_clear_error();
    int error = ssl.SSL_get_error(tls->connection, ssl.SSL_connect(tls->connection));
    *out_events = (short)(error == SSL_ERROR_WANT_READ    ? POLLIN
                          : error == SSL_ERROR_WANT_WRITE ? POLLOUT
                                                          : 0);
    if (error == SSL_ERROR_NONE || *out_events) {
        return *out_events ? RP_OK : check_pins(tls);
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != SSL_R_CERTIFICATE_VERIFY_FAILED) {
        return rp_openssl_failure(RP_UNAVAILABLE, "the TLS handshake failed");
    }
    ERR_clear_error();
    return rp_fail(RP_ACCESS_DENIED,
                   "the server's certificate is not trusted: %s; name its authority in REPRISE_CA, "
                   "or pin its key in REPRISE_SERVER_FINGERPRINT",
                   X509_verify_cert_error_string(ssl.SSL_get_verify_result(tls->connection)));
}

/* For a run of calls that has moved `done` bytes, and whose last gave `result`. */
static ssize_t conclude(rp_tls *tls, size_t done, int result) {
    int error = ssl.SSL_get_error(tls->connection, result);
    bool ended = error == SSL_ERROR_ZERO_RETURN ||
                 ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING;
    ERR_clear_error();
    if (done > 0 || error == SSL_ERROR_NONE) {
        return (ssize_t)done;
    }
    bool blocked = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
    errno = blocked ? EAGAIN : ended || error == SSL_ERROR_SYSCALL ? ECONNRESET : EPROTO;
    return -1;
}

ssize_t rp_tls_send(rp_tls *tls, const void *data, size_t size) {
    ERR_clear_error();
    size_t done = 0;
    int result = 1;
    for (size_t moved = 0; result == 1 && done < size; done += result == 1 ? moved : 0) {
        result = ssl.SSL_write_ex(tls->connection, (const char *)data + done, size - done, &moved);
    }
    return conclude(tls, done, result);
}

ssize_t rp_tls_receive(rp_tls *tls, void *buffer, size_t capacity) {
    ERR_clear_error();
    size_t done = 0;
    int result = 1;
    for (size_t moved = 0; result == 1 && done < capacity; done += result == 1 ? moved : 0) {
        result = ssl.SSL_read_ex(tls->connection, (char *)buffer + done, capacity - done, &moved);
    }
    return conclude(tls, done, result);
}

bool rp_tls_has_input(const rp_tls *tls) {
    return ssl.SSL_pending(tls->connection) > 0;
}
