// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The client records a request after it has posted it, while another thread handles completions.
// Expect: "paused a thread after it posted a request"
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "gallery.h"

enum { ROUNDS = 32 };

static atomic_ullong outstanding;
static sem_t handled;

static void *handle_completions(void *end)
{
	for (int i = 0; i < ROUNDS; ++i) {
		// A handler that polled at once would often interrupt the post, without a seed.
		usleep(3000);

		const uint64_t id = complete(end).wr_id;

		EXPECT(id == outstanding);
		sem_post(&handled);
	}
	return NULL;
}

void client(void)
{
	struct end *end = connect_rc(new_end());
	pthread_t handler;

	// A connection's first request is slow on any adapter.
	carry_out(end, new_request(end, IBV_WR_RDMA_WRITE, 0));
	CHECK(!sem_init(&handled, 0, 0));
	CHECK(!(errno = pthread_create(&handler, NULL, handle_completions, end)));
	for (int i = 0; i < ROUNDS; ++i) {
		struct ibv_send_wr *request = new_request(end, IBV_WR_RDMA_WRITE, MESSAGE_BYTES);

		if (!buggy)
			outstanding = request->wr_id;
		post(end, request);
		outstanding = request->wr_id;
		CHECK(!sem_wait(&handled));
	}
	pthread_join(handler, NULL);
}
