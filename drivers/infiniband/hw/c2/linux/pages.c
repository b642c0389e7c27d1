// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Shares out pages of the BARs, and maps them into processes. */
#include <linux/genalloc.h>

#include "c2.h"

struct c2_pool {
	struct gen_pool *addresses;
	phys_addr_t bar;
	void __iomem *ram; /* null for the doorbells */
};

struct c2_pooled_pages {
	struct c2_pages pages;
	struct c2_pool *pool;
	struct kref users;
};

struct c2_mapping {
	struct rdma_user_mmap_entry entry;
	struct c2_pooled_pages *pooled; /* null for the page that says "alive" */
};

struct c2_pool *c2_pool_create(struct c2_host *host, unsigned int bar, u64 offset, u64 size)
{
	struct c2_pool *pool = kzalloc(sizeof(*pool), GFP_KERNEL);
	u64 start = PAGE_ALIGN(offset), end = PAGE_ALIGN_DOWN(offset + size);

	if (!pool)
		return NULL;
	pool->bar = pci_resource_start(host->pci, bar);
	if (pcim_iomap_table(host->pci)[bar] == host->ram)
		pool->ram = host->ram;
	pool->addresses = gen_pool_create(PAGE_SHIFT, dev_to_node(&host->pci->dev));
	if (pool->addresses && start < end &&
	    !gen_pool_add(pool->addresses, pool->bar + start, end - start, NUMA_NO_NODE))
		return pool;
	c2_pool_destroy(pool);
	return NULL;
}

void c2_pool_destroy(struct c2_pool *pool)
{
	if (pool->addresses)
		gen_pool_destroy(pool->addresses);
	kfree(pool);
}

struct c2_pages *c2_pages_get(struct c2_pool *pool, u64 size)
{
	struct c2_pooled_pages *pooled = kzalloc(sizeof(*pooled), GFP_KERNEL);
	unsigned long address = pooled ? gen_pool_alloc(pool->addresses, PAGE_ALIGN(size)) : 0;

	if (!address) {
		kfree(pooled);
		return NULL;
	}
	pooled->pages = (struct c2_pages){address - pool->bar, PAGE_ALIGN(size)};
	pooled->pool = pool;
	kref_init(&pooled->users);
	if (pool->ram)
		memset_io(pool->ram + pooled->pages.offset, 0, pooled->pages.size);
	return &pooled->pages;
}

static void return_to_pool(struct kref *users)
{
	struct c2_pooled_pages *pooled = container_of(users, struct c2_pooled_pages, users);
	struct c2_pool *pool = pooled->pool;

	gen_pool_free(pool->addresses, pool->bar + pooled->pages.offset, pooled->pages.size);
	kfree(pooled);
}

void c2_pages_put(struct c2_pages *pages)
{
	kref_put(&container_of(pages, struct c2_pooled_pages, pages)->users, return_to_pool);
}

static int create_mapping(struct ib_ucontext *context, struct c2_pooled_pages *pooled,
			  struct c2_mapping **result, struct c2_abi_mapping *abi)
{
	struct c2_mapping *mapping = kzalloc(sizeof(*mapping), GFP_KERNEL);
	int err;

	if (!mapping)
		return -ENOMEM;
	mapping->pooled = pooled;
	abi->length = pooled ? pooled->pages.size : PAGE_SIZE;
	err = rdma_user_mmap_entry_insert(context, &mapping->entry, abi->length);
	if (err) {
		kfree(mapping);
		return err;
	}
	if (pooled)
		kref_get(&pooled->users);
	abi->offset = rdma_user_mmap_get_offset(&mapping->entry);
	*result = mapping;
	return 0;
}

int c2_mapping_create(struct ib_ucontext *context, struct c2_pages *pages,
		      struct c2_mapping **result, struct c2_abi_mapping *abi)
{
	return pages ? create_mapping(context, container_of(pages, struct c2_pooled_pages, pages),
				      result, abi)
		     : 0;
}

int c2_mapping_create_alive(struct ib_ucontext *context, struct c2_mapping **result,
			    struct c2_abi_mapping *abi)
{
	return create_mapping(context, NULL, result, abi);
}

void c2_mapping_remove(struct c2_mapping *mapping)
{
	if (mapping)
		rdma_user_mmap_entry_remove(&mapping->entry);
}

static int c2_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);
	struct c2_pooled_pages *pooled;
	int err;

	if (!entry)
		return -EINVAL;
	pooled = container_of(entry, struct c2_mapping, entry)->pooled;
	if (pooled) {
		err = rdma_user_mmap_io(
			context, vma, PHYS_PFN(pooled->pool->bar + pooled->pages.offset),
			pooled->pages.size, pgprot_noncached(vma->vm_page_prot), entry);
	} else if (vma->vm_flags & VM_WRITE) {
		err = -EPERM;
	} else {
		/* Once revoked, a mapping that cannot become writable reads as zero. */
		vm_flags_clear(vma, VM_MAYWRITE);
		err = rdma_user_mmap_io(context, vma,
					PHYS_PFN(virt_to_phys(c2_host_of(context->device)->alive)),
					PAGE_SIZE, vma->vm_page_prot, entry);
	}
	rdma_user_mmap_entry_put(entry);
	return err;
}

static void c2_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct c2_mapping *mapping = container_of(entry, struct c2_mapping, entry);

	if (mapping->pooled)
		c2_pages_put(&mapping->pooled->pages);
	kfree(mapping);
}

/* Having this lets a removal finish while processes hold the device. The core revokes the maps. */
static void c2_disassociate_ucontext(struct ib_ucontext *context) {}

const struct ib_device_ops c2_mapping_ops = {
	.mmap = c2_mmap,
	.mmap_free = c2_mmap_free,
	.disassociate_ucontext = c2_disassociate_ucontext,
};
