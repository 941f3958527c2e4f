/*
 * Moves data between two hosts the way that a storage engine does: it connects
 * through a listener, and then puts, gets or sends blocks of 1 MiB. All else
 * comes from the environment. Every byte is checked.
 *
 *   ucx_bulk serve|put|get|tag SERVER_IPV4 PORT
 *
 * The server prints "listening", serves one client and exits.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

enum { BLOCK = 1 << 20, BLOCKS = 2, SIZE = BLOCK * BLOCKS };
enum tag { OPERATION, WINDOW, DATA, FINISHED, VERIFIED };

/* The server's memory, as the client needs to know it. */
struct window {
	uint64_t address;
	char key[512];
};

static const ucp_request_param_t defaults;
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h peer;

static void check(ucs_status_t status, const char *what)
{
	if (status != UCS_OK) {
		fprintf(stderr, "%s: %s\n", what, ucs_status_string(status));
		exit(1);
	}
}

static void progress(void)
{
	if (ucp_worker_progress(worker) == 0)
		usleep(200); /* the emulated device needs the processor too */
}

static void await(ucs_status_ptr_t request, const char *what)
{
	if (!UCS_PTR_IS_PTR(request)) {
		check(UCS_PTR_STATUS(request), what);
		return;
	}
	while (ucp_request_check_status(request) == UCS_INPROGRESS)
		progress();
	check(ucp_request_check_status(request), what);
	ucp_request_free(request);
}

static void send_message(enum tag tag, const void *data, size_t size)
{
	await(ucp_tag_send_nbx(peer, data, size, tag, &defaults), "send");
}

static void receive_message(enum tag tag, void *data, size_t size)
{
	await(ucp_tag_recv_nbx(worker, data, size, tag, -1, &defaults), "receive");
}

static void fill(uint64_t *words)
{
	for (size_t i = 0; i < SIZE / sizeof *words; i++)
		words[i] = ~i;
}

static void verify(const uint64_t *words)
{
	for (size_t i = 0; i < SIZE / sizeof *words; i++)
		check(words[i] == ~i ? UCS_OK : UCS_ERR_IO_ERROR, "verify");
}

static void on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
	/* Requests that are pending fail with the same status. */
}

static void open_endpoint(ucp_ep_params_t params)
{
	params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
	params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
	params.err_handler.cb = on_error;
	check(ucp_ep_create(worker, &params, &peer), "connect");
}

static void on_connection(ucp_conn_request_h request, void *arg)
{
	open_endpoint((ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request});
}

static void offer_window(void *memory)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = memory,
		.length = SIZE,
	};
	struct window window = {.address = (uintptr_t)memory};
	ucp_mem_h handle;
	void *key;
	size_t size;

	check(ucp_mem_map(context, &params, &handle), "register");
	check(ucp_rkey_pack(context, handle, &key, &size), "pack the key");
	check(size <= sizeof window.key ? UCS_OK : UCS_ERR_BUFFER_TOO_SMALL, "pack the key");
	memcpy(window.key, key, size);
	send_message(WINDOW, &window, sizeof window);
}

static void serve(ucs_sock_addr_t address, void *memory)
{
	ucp_listener_params_t params = {
		.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
		.sockaddr = address,
		.conn_handler.cb = on_connection,
	};
	ucp_listener_h listener;
	char operation[4];

	check(ucp_listener_create(worker, &params, &listener), "listen");
	puts("listening");
	fflush(stdout);
	receive_message(OPERATION, operation, sizeof operation);
	if (strcmp(operation, "get") == 0)
		fill(memory);
	offer_window(memory);
	for (size_t at = 0; at < SIZE && strcmp(operation, "tag") == 0; at += BLOCK)
		receive_message(DATA, (char *)memory + at, BLOCK);
	receive_message(FINISHED, NULL, 0);
	verify(memory);
	send_message(VERIFIED, NULL, 0);
	await(ucp_ep_flush_nbx(peer, &defaults), "flush");
}

static void transfer(const char *operation, ucs_sock_addr_t address, void *memory)
{
	struct window window;
	ucp_rkey_h key;

	open_endpoint((ucp_ep_params_t){
		.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
		.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
		.sockaddr = address,
	});
	send_message(OPERATION, operation, 4);
	receive_message(WINDOW, &window, sizeof window);
	check(ucp_ep_rkey_unpack(peer, window.key, &key), "unpack the key");
	if (strcmp(operation, "get") != 0)
		fill(memory);
	for (size_t at = 0; at < SIZE; at += BLOCK) {
		char *block = (char *)memory + at;

		if (strcmp(operation, "put") == 0)
			await(ucp_put_nbx(peer, block, BLOCK, window.address + at, key, &defaults), "put");
		else if (strcmp(operation, "get") == 0)
			await(ucp_get_nbx(peer, block, BLOCK, window.address + at, key, &defaults), "get");
		else
			send_message(DATA, block, BLOCK);
	}
	await(ucp_ep_flush_nbx(peer, &defaults), "flush");
	verify(memory);
	send_message(FINISHED, NULL, 0);
	receive_message(VERIFIED, NULL, 0);
	/* The server leaves once this end has acknowledged its last message. */
	for (int i = 0; i < 200; i++)
		progress();
}

int main(int argc, char **argv)
{
	ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};
	struct sockaddr_in server = {.sin_family = AF_INET};
	ucs_sock_addr_t address = {(struct sockaddr *)&server, sizeof server};
	void *memory = calloc(1, SIZE);

	if (argc != 4 || inet_pton(AF_INET, argv[2], &server.sin_addr) != 1) {
		fputs("usage: ucx_bulk serve|put|get|tag SERVER_IPV4 PORT\n", stderr);
		return 2;
	}
	server.sin_port = htons(atoi(argv[3]));
	check(ucp_init(&features, NULL, &context), "start UCX");
	check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker), "make a worker");
	if (strcmp(argv[1], "serve") == 0)
		serve(address, memory);
	else
		transfer(argv[1], address, memory);
	_exit(0); /* without UCX's complaints about what was not freed */
}
