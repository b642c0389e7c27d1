// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Address handles. They live in the adapter alone.
#include "ah.h"

#include "pd.h"

namespace c2::driver {

Path wire_path(const c2_path &path)
{
	return {address_from(path.source), address_from(path.destination), path.flow_label,
		path.traffic_class, path.hop_limit};
}

} // namespace c2::driver

using namespace c2;
using namespace c2::driver;

int c2_ah_create(c2_pd *pd, const c2_path *path, uint32_t *ah)
{
	Adapter &adapter = Pd::of(pd).adapter();
	if (!adapter.extended())
		return -C2_EOPNOTSUPP;
	const auto reply = adapter.verbs.call(
		extended::AhCreate{.pd = Pd::of(pd).id(), .path = wire_path(*path)});
	if (reply)
		*ah = reply->ah;
	return code_of(reply);
}

int c2_ah_query(c2_adapter *adapter, uint32_t ah, c2_path *path)
{
	const auto reply = Adapter::of(adapter).verbs.call(extended::AhQuery{.ah = ah});
	if (!reply)
		return code_of(reply);
	copy_address(path->source, reply->path.source);
	copy_address(path->destination, reply->path.destination);
	path->flow_label = reply->path.flow_label;
	path->traffic_class = reply->path.traffic_class;
	path->hop_limit = reply->path.hop_limit;
	return 0;
}

void c2_ah_destroy(c2_adapter *adapter, uint32_t ah)
{
	Adapter::of(adapter).verbs.release(extended::AhDestroy{.object = ah});
}
