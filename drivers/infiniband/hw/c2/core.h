/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * All that Linux asks of the driver's C++. Functions that return int return 0 or a negative
 * c2_errno. All may sleep, except the interrupt handlers, the Ethernet data path, posting, polling,
 * arming and c2_qp_find().
 */
#ifndef C2_CORE_H
#define C2_CORE_H

#include "shim.h"

#ifdef __cplusplus
extern "C" {
#endif

struct c2_life;
struct c2_context;
struct c2_pd;
struct c2_mr;
struct c2_dm;
struct c2_cq;
struct c2_srq;
struct c2_qp;
struct c2_listener;

/* The adapter. */

#define C2_PCI_VENDOR 0x18b8
#define C2_PCI_DEVICE 0xb001
#define C2_EXTENSION_SIGNATURE 0x58453243
#define C2_ADAPTER_PORT 4793
#define C2_MAX_MTU 9000
#define C2_MAX_COMPLETION_VECTORS 8
#define C2_MAX_COUNTERS 32

enum { C2_VECTOR_CONTROL, C2_VECTOR_ETHERNET, C2_VECTOR_COMPLETION };

/* The C++ has its own type for this: IoMemory. */
#ifdef __cplusplus
#define C2_IOMEM
#else
#define C2_IOMEM __iomem
#endif

struct c2_resources {
	void C2_IOMEM *ram; /* BAR4 */
	uint64_t ram_size;
	uint64_t registers_size;
	uint64_t doorbells_size;
	bool extended;	  /* the PCI capability is there */
	uint32_t vectors; /* of MSI-X; 0 with the line */
};

struct c2_properties {
	bool extended;
	bool link_up;
	uint8_t host_mac[6];
	uint8_t rdma_mac[6]; /* of the interface that has the RDMA addresses */
	uint32_t hardware_version;
	uint32_t firmware[3];
	uint32_t completion_vectors;
	uint32_t clock_khz;
	uint32_t gids;
	uint32_t counters;
	uint64_t page_sizes;
	uint64_t max_mr_size;
	uint32_t max_qp, max_qp_wr, max_sge, max_read_sge, max_read_depth;
	uint32_t max_cq, max_cqe, max_srq;
	bool resizes_srqs;
	uint32_t max_pd, max_mr, max_mw, max_fast_pages, max_dm_size;
	uint32_t max_ah, max_groups, max_group_members;
};

/*
 * The life cycle, whose calls must not overlap. It gives the shim each new adapter through
 * c2_use_adapter(). Interrupts may arrive once it is created, and must until it has stopped.
 */
int c2_life_create(struct c2_host *host, const struct c2_resources *resources,
		   struct c2_life **life);
void c2_life_destroy(struct c2_life *life);
/* For probe and resume. */
int c2_life_start(struct c2_life *life);
/* For removal and suspend. */
void c2_life_stop(struct c2_life *life);
/* For shutdown. It leaves the adapter ready for the next kernel, whoever is still using it. */
void c2_life_halt(struct c2_life *life);
/* Resets an extended adapter that has died, and otherwise does nothing. */
void c2_life_recover(struct c2_life *life);

const struct c2_properties *c2_adapter_properties(struct c2_adapter *adapter);

/* Returns whether the interrupt was this adapter's. */
bool c2_adapter_line_interrupt(struct c2_adapter *adapter);
void c2_adapter_vector_interrupt(struct c2_adapter *adapter, unsigned int vector);
void c2_adapter_events(struct c2_adapter *adapter);
/* Every second or two while it is started. */
void c2_adapter_check_health(struct c2_adapter *adapter);

const char *c2_counter_name(unsigned int index);
int c2_adapter_read_counters(struct c2_adapter *adapter, uint64_t *values);

/* What the RDMA interface has in Linux's own stack. Calls to change it must not overlap. */

struct c2_network_change {
	enum { C2_CHANGE_ADDRESS, C2_CHANGE_ROUTE } kind;
	bool present;
	uint8_t prefix_length;
	uint8_t address[16];
	uint8_t gateway[16];
};

void c2_network_apply(struct c2_adapter *adapter, const struct c2_network_change *change);
int c2_network_set_mtu(struct c2_adapter *adapter, uint32_t mtu);
void c2_network_gid(struct c2_adapter *adapter, uint32_t index, uint8_t gid[16]);

/* Ethernet. Nothing may overlap opening or closing, and each other call only with itself. */

int c2_ethernet_open(struct c2_adapter *adapter, uint32_t mtu);
void c2_ethernet_close(struct c2_adapter *adapter);
/* In pieces. A classic adapter takes one to a frame, and no offload header. */
uint32_t c2_ethernet_room(struct c2_adapter *adapter);
void c2_ethernet_transmit(struct c2_adapter *adapter, const struct c2_packet *pieces,
			  uint32_t count);
/* After the last frame of a batch. */
void c2_ethernet_flush(struct c2_adapter *adapter);
int c2_ethernet_poll(struct c2_adapter *adapter, int budget);

/* A mapping holds the pages that an object describes. They return to their pool with the last. */

void c2_pages_get(struct c2_pages *pages);
void c2_pages_put(struct c2_pages *pages);

/* Contexts and PDs. A null context is the kernel's. */

int c2_context_create(struct c2_adapter *adapter, struct c2_context **context);
void c2_context_destroy(struct c2_context *context);
/* Here and below, the pages are null if the process goes through the kernel. */
struct c2_pages *c2_context_doorbell(struct c2_context *context);

int c2_pd_create(struct c2_adapter *adapter, struct c2_context *context, struct c2_pd **pd);
void c2_pd_destroy(struct c2_pd *pd);

/* Regions, windows and device memory. */

struct c2_pinned {
	uint64_t address; /* by which work requests name the first byte */
	uint64_t length;
	uint64_t page_size;
	uint64_t first_byte_offset;
	uint64_t page_count;
	struct c2_page_source *pages;
};

int c2_mr_register(struct c2_pd *pd, const struct c2_pinned *memory, uint32_t access,
		   struct c2_mr **mr);
int c2_mr_register_all(uint32_t access, struct c2_mr **mr);
int c2_mr_register_dm(struct c2_pd *pd, struct c2_dm *dm, uint64_t offset, uint64_t length,
		      uint32_t access, struct c2_mr **mr);
int c2_mr_allocate_fast(struct c2_pd *pd, uint32_t max_pages, struct c2_mr **mr);
int c2_mr_allocate_window(struct c2_pd *pd, uint32_t type, struct c2_mr **mr);
/* Fails, and keeps the region, while windows are bound to it. */
int c2_mr_destroy(struct c2_mr *mr);
/*
 * On an extended adapter, puts `fresh` in the place of a registered region, under its key. It
 * destroys the old region, or `fresh` if it fails.
 */
int c2_mr_replace(struct c2_mr **mr, struct c2_mr *fresh);
uint32_t c2_mr_key(struct c2_mr *mr);
/* These three are for a fast region, and do not sleep. */
void c2_mr_clear_pages(struct c2_mr *mr);
int c2_mr_add_page(struct c2_mr *mr, uint64_t address);
void c2_mr_describe_pages(struct c2_mr *mr, struct c2_send_wr *wr);

int c2_dm_create(struct c2_adapter *adapter, struct c2_context *context, uint64_t length,
		 uint32_t log_alignment, struct c2_dm **dm);
void c2_dm_destroy(struct c2_dm *dm);
struct c2_pages *c2_dm_pages(struct c2_dm *dm);

/* CQs. One with the process's own memory is polled there. */

size_t c2_cq_memory_size(uint32_t entries);
int c2_cq_create(struct c2_adapter *adapter, struct c2_context *context, uint32_t entries,
		 uint32_t vector, const struct c2_pinned *memory, void *owner, struct c2_cq **cq);
int c2_cq_resize(struct c2_cq *cq, uint32_t entries, const struct c2_pinned *memory);
/* Once this returns, the owner is notified no more. It can still poll and arm. */
void c2_cq_silence(struct c2_cq *cq);
void c2_cq_destroy(struct c2_cq *cq);
struct c2_pages *c2_cq_pages(struct c2_cq *cq);
int c2_cq_poll(struct c2_cq *cq, int count, void *array);
/* Returns whether completions are waiting. */
bool c2_cq_arm(struct c2_cq *cq, bool solicited_only);

/* Work queues. Posting stops at the first bad request, and leaves *list there. */

struct c2_queue_info {
	uint32_t index_block; /* offset in the pages */
	uint32_t slot_count;
	uint32_t slot_size;
	uint32_t max_sge;
	uint32_t queue_index;
};

int c2_srq_create(struct c2_pd *pd, uint32_t max_wr, uint32_t max_sge, void *owner,
		  struct c2_srq **srq);
void c2_srq_destroy(struct c2_srq *srq);
struct c2_pages *c2_srq_describe(struct c2_srq *srq, struct c2_queue_info *queue);
/*
 * A process resizes its SRQ in two steps, and maps the new pages between them. Only the second
 * changes the SRQ, and with it the limit if that is not null. Calls on one SRQ must not overlap.
 */
int c2_srq_prepare_resize(struct c2_srq *srq, uint32_t max_wr, struct c2_queue_info *queue,
			  struct c2_pages **pages);
int c2_srq_commit_resize(struct c2_srq *srq, const uint32_t *limit);
int c2_srq_set_limit(struct c2_srq *srq, uint32_t limit);
int c2_srq_get_limit(struct c2_srq *srq, uint32_t *limit);
int c2_srq_post(struct c2_srq *srq, const void **list);

struct c2_qp_init {
	struct c2_cq *send_cq;
	struct c2_cq *receive_cq;
	struct c2_srq *srq;
	bool datagram;
	bool signal_all;
	uint32_t max_send_wr, max_send_sge, max_inline;
	uint32_t max_receive_wr, max_receive_sge;
};

struct c2_qp_info {
	uint32_t number;
	uint32_t max_inline;
	struct c2_queue_info sq;
	struct c2_queue_info rq;
};

struct c2_path {
	uint8_t source[16];
	uint8_t destination[16];
	uint32_t flow_label;
	uint8_t traffic_class;
	uint8_t hop_limit;
};

/* Both have the numbers of Linux's user ABI. */
enum c2_qp_state {
	C2_QPS_RESET,
	C2_QPS_INIT,
	C2_QPS_RTR,
	C2_QPS_RTS,
	C2_QPS_SQD,
	C2_QPS_SQE,
	C2_QPS_ERR,
};

enum c2_qp_mask {
	C2_QP_STATE = 1 << 0,
	C2_QP_CUR_STATE = 1 << 1,
	C2_QP_ACCESS_FLAGS = 1 << 3,
	C2_QP_PKEY_INDEX = 1 << 4,
	C2_QP_PORT = 1 << 5,
	C2_QP_QKEY = 1 << 6,
	C2_QP_AV = 1 << 7,
	C2_QP_PATH_MTU = 1 << 8,
	C2_QP_TIMEOUT = 1 << 9,
	C2_QP_RETRY_CNT = 1 << 10,
	C2_QP_RNR_RETRY = 1 << 11,
	C2_QP_RQ_PSN = 1 << 12,
	C2_QP_MAX_QP_RD_ATOMIC = 1 << 13,
	C2_QP_MIN_RNR_TIMER = 1 << 15,
	C2_QP_SQ_PSN = 1 << 16,
	C2_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
	C2_QP_DEST_QPN = 1 << 20,
};

struct c2_qp_attr {
	uint32_t state, cur_state;
	uint32_t access, pkey_index, qkey, path_mtu, rq_psn, sq_psn, dest_qp;
	struct c2_path path;
	uint8_t source_gid_index;
	uint8_t ord, ird, rnr_timer, timeout, retry_count, rnr_retry;
};

int c2_qp_create(struct c2_pd *pd, const struct c2_qp_init *init, void *owner, struct c2_qp **qp);
/* Ends its connection and all its work. It can still be modified, to no effect. */
void c2_qp_retire(struct c2_qp *qp);
void c2_qp_destroy(struct c2_qp *qp);
struct c2_pages *c2_qp_describe(struct c2_qp *qp, struct c2_qp_info *info);
/* Returns the QP's owner, or null. It calls `hold` while the QP cannot be retired. */
void *c2_qp_find(struct c2_adapter *adapter, uint32_t number, void (*hold)(void *owner));
int c2_qp_modify(struct c2_qp *qp, const struct c2_qp_attr *attr, uint32_t mask);
void c2_qp_query(struct c2_qp *qp, struct c2_qp_attr *attr);
int c2_qp_post_send(struct c2_qp *qp, const void **list);
int c2_qp_post_receive(struct c2_qp *qp, const void **list);
int c2_qp_set_membership(struct c2_qp *qp, const uint8_t group[16], bool attached);

/* Address handles are the adapter's own numbers. */

int c2_ah_create(struct c2_pd *pd, const struct c2_path *path, uint32_t *ah);
int c2_ah_query(struct c2_adapter *adapter, uint32_t ah, struct c2_path *path);
void c2_ah_destroy(struct c2_adapter *adapter, uint32_t ah);

/* Connections. */

struct c2_cm_place {
	struct c2_endpoint local;
	struct c2_endpoint remote;
	bool port_is_reserved; /* by the port mapper */
	bool ipv6_only;
	bool may_wait; /* a listener that cannot start is tried again later, instead of failing */
	uint8_t traffic_class;
};

struct c2_cm_offer {
	uint32_t qp;
	uint32_t ord;
	uint32_t ird;
	const void *private_data;
	uint32_t private_data_length;
};

int c2_cm_listen(struct c2_adapter *adapter, struct c2_cm_id *id, const struct c2_cm_place *place,
		 uint32_t backlog, struct c2_listener **listener);
void c2_cm_stop_listening(struct c2_listener *listener);
int c2_cm_connect(struct c2_adapter *adapter, struct c2_cm_id *id, const struct c2_cm_place *place,
		  const struct c2_cm_offer *offer);
/* Both end the request, even when they fail. */
int c2_cm_accept(struct c2_adapter *adapter, struct c2_cm_id *id, uint32_t request,
		 const struct c2_cm_offer *offer);
int c2_cm_reject(struct c2_adapter *adapter, uint32_t request, const void *private_data,
		 uint8_t private_data_length);

#ifdef __cplusplus
}
#endif

#endif
