// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// "write" offers a buffer, and "write HOST TEXT" writes TEXT into it 1000 times, by RDMA Write.
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <string.h>

struct target {
	uint64_t address, rkey;
};

static void serve(struct rdma_cm_id *listener)
{
	static char buffer[16];
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_mr *mr;
	struct rdma_cm_id *id;
	struct rdma_cm_event *disconnected;

	if (rdma_listen(listener, 1) || rdma_get_request(listener, &id))
		err(1, "listen");
	if (!(mr = ibv_reg_mr(id->pd, buffer, sizeof(buffer), access)))
		err(1, "ibv_reg_mr");
	struct target target = {(uintptr_t)buffer, mr->rkey};
	struct rdma_conn_param reply = {&target, sizeof(target)};
	if (rdma_accept(id, &reply) || rdma_get_cm_event(id->channel, &disconnected))
		err(1, "accept");
	printf("the server has '%.16s'\n", buffer);
}

static void call(struct rdma_cm_id *id, char *text)
{
	struct ibv_mr *mr = ibv_reg_mr(id->pd, text, strlen(text), 0);
	struct target to;
	struct ibv_wc wc;

	if (!mr || rdma_connect(id, NULL))
		err(1, "connect");
	memcpy(&to, id->event->param.conn.private_data, sizeof(to));
	for (int i = 1; i <= 1000; i++) {
		if (rdma_post_write(id, NULL, text, mr->length, mr, 0, to.address, to.rkey) ||
		    rdma_get_send_comp(id, &wc) < 0)
			err(1, "post");
		if (wc.status != IBV_WC_SUCCESS)
			errx(1, "Write %d failed: %s", i, ibv_wc_status_str(wc.status));
	}
	rdma_disconnect(id);
}

int main(int argc, char **argv)
{
	char *host = argc == 3 ? argv[1] : NULL;
	struct rdma_addrinfo hints = {host ? 0 : RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP}, *info;
	struct ibv_qp_init_attr qp = {.cap = {1, 1, 1, 1}, .sq_sig_all = 1};
	struct rdma_cm_id *id;

	if (rdma_getaddrinfo(host, "7471", &hints, &info) || rdma_create_ep(&id, info, NULL, &qp))
		err(1, "resolve");
	host ? call(id, argv[2]) : serve(id);
}
