// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "domain.h"

namespace c2::provider {
namespace {

Result<Owned<Domain>> alloc_pd(ibv_context *context)
{
	auto domain = make<Domain>();
	if (const int error = domain ? c2_cmd_alloc_pd(context, domain.get()) : ENOMEM)
		return std::unexpected(error);
	return domain;
}

Result<Owned<Domain>> alloc_parent_domain(const ibv_parent_domain_init_attr &attr)
{
	const bool allocates = attr.comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
	if (attr.comp_mask & ~(IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			       IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT) ||
	    !attr.pd || Domain::of(attr.pd).protection ||
	    (allocates && (!attr.alloc || !attr.free)))
		return std::unexpected(EINVAL);
	auto domain = make<Domain>();
	if (!domain)
		return std::unexpected(ENOMEM);

	static_cast<ibv_pd &>(*domain) = *attr.pd;
	domain->protection = add_reference(&Domain::of(attr.pd));
	if (attr.td)
		domain->thread = add_reference(&ThreadDomain::of(attr.td));
	if (allocates) {
		domain->allocator.alloc = attr.alloc;
		domain->allocator.free = attr.free;
	}
	if (attr.comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		domain->allocator.pd_context = attr.pd_context;
	return domain;
}

Result<Owned<ThreadDomain>> alloc_td(ibv_context *context, const ibv_td_init_attr &attr)
{
	if (attr.comp_mask)
		return std::unexpected(EINVAL);
	auto domain = make<ThreadDomain>();
	if (!domain)
		return std::unexpected(ENOMEM);
	domain->context = context;
	return domain;
}

Result<Owned<AddressHandle>> create_ah(ibv_pd *pd, ibv_ah_attr *attr)
{
	auto handle = make<AddressHandle>();
	c2_abi_ah_resp response;
	if (const int error = handle ? c2_cmd_create_ah(pd, attr, handle.get(), &response) : ENOMEM)
		return std::unexpected(error);
	handle->number = response.handle;
	return handle;
}

} // namespace
} // namespace c2::provider

using namespace c2::provider;

ibv_pd *c2_alloc_pd(ibv_context *context)
{
	return release_to_verbs<ibv_pd>(alloc_pd(context));
}

ibv_pd *c2_alloc_parent_domain(ibv_context *, ibv_parent_domain_init_attr *attr)
{
	return release_to_verbs<ibv_pd>(alloc_parent_domain(*attr));
}

int c2_dealloc_pd(ibv_pd *pd)
{
	Domain &domain = Domain::of(pd);
	if (domain.users)
		return c2_with_errno(EBUSY);
	return finish_destroy(domain, domain.protection ? 0 : c2_cmd_dealloc_pd(pd));
}

ibv_td *c2_alloc_td(ibv_context *context, ibv_td_init_attr *attr)
{
	return release_to_verbs<ibv_td>(alloc_td(context, *attr));
}

int c2_dealloc_td(ibv_td *td)
{
	ThreadDomain &domain = ThreadDomain::of(td);
	return finish_destroy(domain, domain.users ? EBUSY : 0);
}

ibv_ah *c2_create_ah(ibv_pd *pd, ibv_ah_attr *attr)
{
	return release_to_verbs<ibv_ah>(create_ah(pd, attr));
}

int c2_destroy_ah(ibv_ah *ah)
{
	return finish_destroy(AddressHandle::of(ah), c2_cmd_destroy_ah(ah));
}
