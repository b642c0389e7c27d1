// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Regions, windows and device memory. */
#include "c2.h"

#define UVERBS_MODULE_NAME c2
#include <rdma/uverbs_named_ioctl.h>

C2_SAME(C2_ACCESS_LOCAL_WRITE, IB_ACCESS_LOCAL_WRITE);
C2_SAME(C2_ACCESS_REMOTE_WRITE, IB_ACCESS_REMOTE_WRITE);
C2_SAME(C2_ACCESS_REMOTE_READ, IB_ACCESS_REMOTE_READ);
C2_SAME(C2_ACCESS_REMOTE_ATOMIC, IB_ACCESS_REMOTE_ATOMIC);
C2_SAME(C2_ACCESS_MW_BIND, IB_ACCESS_MW_BIND);
C2_SAME(C2_ACCESS_ZERO_BASED, IB_ZERO_BASED);
C2_SAME(C2_ATTR_ALLOC_DM_MAPPING, 1U << UVERBS_ID_NS_SHIFT);

struct c2_linux_mw {
	struct ib_mw ib;
	struct c2_mr *core;
};

struct c2_linux_dm {
	struct ib_dm ib;
	struct c2_dm *core;
	struct c2_mapping *mapping;
};

u64 c2_next_page(struct c2_page_source *source)
{
	return __rdma_block_iter_next(&source->blocks)
		       ? rdma_block_iter_dma_address(&source->blocks)
		       : 0;
}

/* An empty region has no umem. */
struct ib_umem *c2_pin(struct ib_device *device, u64 start, u64 length, u64 address, int access,
		       struct c2_pinned *pinned, struct c2_page_source *source)
{
	const struct c2_properties *limits = c2_host_of(device)->properties;
	struct ib_umem *umem;

	*pinned = (struct c2_pinned){address, length, PAGE_SIZE, .pages = source};
	if (length > limits->max_mr_size)
		return ERR_PTR(-EINVAL);
	if (!length)
		return NULL;
	umem = ib_umem_get_va(device, start, length, access);
	if (IS_ERR(umem))
		return umem;

	/* By its own address, as the adapter does not mind where in a page `address` would be. */
	pinned->page_size = ib_umem_find_best_pgsz(umem, limits->page_sizes, start);
	if (!pinned->page_size) {
		ib_umem_release(umem);
		return ERR_PTR(-EINVAL);
	}
	pinned->first_byte_offset = ib_umem_dma_offset(umem, pinned->page_size);
	pinned->page_count = ib_umem_num_dma_blocks(umem, pinned->page_size);
	__rdma_umem_block_iter_start(&source->blocks, umem, pinned->page_size);
	return umem;
}

static struct ib_mr *finish_mr(struct c2_linux_mr *mr, int err)
{
	if (err) {
		ib_umem_release(mr->umem);
		kfree(mr);
		return ERR_PTR(err);
	}
	mr->ib.lkey = c2_mr_key(mr->core);
	mr->ib.rkey = mr->ib.lkey;
	return &mr->ib;
}

static struct ib_mr *register_region(struct ib_pd *pd, u64 start, u64 length, u64 address,
				     int access)
{
	struct c2_linux_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL);
	struct c2_page_source source;
	struct c2_pinned pinned;
	struct ib_umem *umem;

	if (!mr)
		return ERR_PTR(-ENOMEM);
	umem = c2_pin(pd->device, start, length, address, access, &pinned, &source);
	if (IS_ERR(umem))
		return finish_mr(mr, PTR_ERR(umem));
	mr->umem = umem;
	mr->start = start;
	mr->access = access;
	mr->ib.iova = address;
	mr->ib.length = length;
	return finish_mr(mr, c2_mr_register(c2_from(pd, pd)->core, &pinned, access, &mr->core));
}

static struct ib_mr *c2_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address,
				    int access, C2_DMA_HANDLE struct ib_udata *udata)
{
	return register_region(pd, start, length, address, access);
}

static int c2_dereg_mr(struct ib_mr *ib, struct ib_udata *udata)
{
	struct c2_linux_mr *mr = c2_from(mr, ib);
	int err = c2_mr_destroy(mr->core);

	if (err)
		return err;
	ib_umem_release(mr->umem);
	kfree(mr);
	return 0;
}

/* A new region takes over the key, and the core ends the old one. That is intact if this fails. */
static struct ib_mr *c2_rereg_user_mr(struct ib_mr *ib, int flags, u64 start, u64 length,
				      u64 address, int access, struct ib_pd *pd,
				      struct ib_udata *udata)
{
	struct c2_linux_mr *old = c2_from(mr, ib);
	struct ib_mr *fresh;
	int err;

	if (!(flags & IB_MR_REREG_TRANS)) {
		start = old->start;
		length = ib->length;
		address = ib->iova;
	}
	fresh = register_region(flags & IB_MR_REREG_PD ? pd : ib->pd, start, length, address,
				flags & IB_MR_REREG_ACCESS ? access : old->access);
	if (IS_ERR(fresh))
		return fresh;
	err = c2_mr_swap_keys(c2_from(mr, fresh)->core, old->core);
	if (!err)
		return finish_mr(c2_from(mr, fresh), 0);
	c2_dereg_mr(fresh, udata);
	return ERR_PTR(err);
}

static struct ib_mr *c2_get_dma_mr(struct ib_pd *pd, int access)
{
	struct c2_linux_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL);

	return mr ? finish_mr(mr, c2_mr_register_all(access, &mr->core)) : ERR_PTR(-ENOMEM);
}

static struct ib_mr *c2_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_pages)
{
	struct c2_linux_mr *mr;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	mr = kzalloc(sizeof(*mr), GFP_KERNEL);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	return finish_mr(mr, c2_mr_allocate_fast(c2_from(pd, pd)->core, max_pages, &mr->core));
}

static int add_page(struct ib_mr *mr, u64 address)
{
	return c2_mr_add_page(c2_from(mr, mr)->core, address);
}

static int c2_map_mr_sg(struct ib_mr *mr, struct scatterlist *list, int count, unsigned int *offset)
{
	c2_mr_clear_pages(c2_from(mr, mr)->core);
	return ib_sg_to_pages(mr, list, count, offset, add_page);
}

static int c2_alloc_mw(struct ib_mw *ib, struct ib_udata *udata)
{
	struct c2_linux_mw *mw = c2_from(mw, ib);
	int err = c2_mr_allocate_window(c2_from(pd, ib->pd)->core, ib->type, &mw->core);

	if (!err)
		ib->rkey = c2_mr_key(mw->core);
	return err;
}

static int c2_dealloc_mw(struct ib_mw *mw)
{
	return c2_mr_destroy(c2_from(mw, mw)->core);
}

static int c2_dealloc_dm(struct ib_dm *ib, struct uverbs_attr_bundle *attrs)
{
	struct c2_linux_dm *dm = c2_from(dm, ib);

	c2_mapping_remove(dm->mapping);
	if (dm->core)
		c2_dm_destroy(dm->core);
	kfree(dm);
	return 0;
}

static struct ib_dm *c2_alloc_dm(struct ib_device *device, struct ib_ucontext *context,
				 struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs)
{
	struct c2_linux_dm *dm = kzalloc(sizeof(*dm), GFP_KERNEL);
	struct c2_abi_mapping mapping = {};
	int err;

	if (!dm)
		return ERR_PTR(-ENOMEM);
	err = c2_dm_create(c2_adapter_of(device), attr->length, attr->alignment, &dm->core);
	if (!err)
		err = c2_mapping_create(context, c2_dm_pages(dm->core), &dm->mapping, &mapping);
	if (!err)
		err = uverbs_copy_to(attrs, C2_ATTR_ALLOC_DM_MAPPING, &mapping, sizeof(mapping));
	if (!err)
		return &dm->ib;
	c2_dealloc_dm(&dm->ib, attrs);
	return ERR_PTR(err);
}

static struct ib_mr *c2_reg_dm_mr(struct ib_pd *pd, struct ib_dm *dm, struct ib_dm_mr_attr *attr,
				  struct uverbs_attr_bundle *attrs)
{
	struct c2_linux_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL);

	if (!mr)
		return ERR_PTR(-ENOMEM);
	return finish_mr(mr, c2_mr_register_dm(c2_from(pd, pd)->core, c2_from(dm, dm)->core,
					       attr->offset, attr->length, attr->access_flags,
					       &mr->core));
}

ADD_UVERBS_ATTRIBUTES_SIMPLE(c2_dm_mapping, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC,
			     UVERBS_ATTR_PTR_OUT(C2_ATTR_ALLOC_DM_MAPPING,
						 UVERBS_ATTR_TYPE(struct c2_abi_mapping),
						 UA_MANDATORY));

const struct uapi_definition c2_uapi_definitions[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &c2_dm_mapping),
	{},
};

const struct ib_device_ops c2_memory_ops = {
	.get_dma_mr = c2_get_dma_mr,
	.reg_user_mr = c2_reg_user_mr,
	.dereg_mr = c2_dereg_mr,
};

const struct ib_device_ops c2_extended_memory_ops = {
	.rereg_user_mr = c2_rereg_user_mr,
	.alloc_mr = c2_alloc_mr,
	.map_mr_sg = c2_map_mr_sg,
	.alloc_mw = c2_alloc_mw,
	.dealloc_mw = c2_dealloc_mw,
	.alloc_dm = c2_alloc_dm,
	.dealloc_dm = c2_dealloc_dm,
	.reg_dm_mr = c2_reg_dm_mr,

	INIT_RDMA_OBJ_SIZE(ib_mw, c2_linux_mw, ib),
};
