// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/paired/connector.h"

#include "transport/paired/wire.h"

namespace c2::emu::paired {
namespace {

using namespace std::chrono_literals;

iwarp::Connector::Options options_for(const QueuePair &qp, bool crc)
{
	const QpAttributes &attributes = qp.attributes();
	iwarp::Connector::Options options = {.local = {attributes.path.source, 0},
					     .remote = {attributes.path.destination, adapter_port},
					     .traffic_class = attributes.path.traffic_class,
					     .revision = mpa_revision,
					     .last_revision = mpa_revision,
					     .crc = crc,
					     .ord = u16(larger(attributes.ord, 1))};
	const PairingRequest request = {.destination_qp = attributes.peer_qp,
					.source_qp = qp.number(),
					.rnr_retry = attributes.rnr_retry};
	append(options.private_data, bytes_of(request));
	if (const auto &noted = qp.diagnosis().pairing_attributes;
	    noted && qp.state() == QpState::ready_to_send)
		append(options.private_data, bytes_of(*noted));
	return options;
}

} // namespace

RetryingConnector::RetryingConnector(iwarp::Context &context, const QueuePair &qp,
				     Duration time_limit, Handler done)
	: context_(context), options_(options_for(qp, context.crc)), done_(std::move(done)),
	  retry_(context.loop, [this] { connect(); }),
	  deadline_(context.loop, [this] { finish({}); })
{
	deadline_.start(time_limit);
	connect();
}

void RetryingConnector::retry_now(std::optional<Duration> time_limit)
{
	deadline_.stop();
	if (time_limit)
		deadline_.start(*time_limit);
	back_off_ = 1ms;
	if (retry_.running())
		retry_.start({});
}

void RetryingConnector::connect()
{
	attempt_ = std::make_unique<iwarp::Connector>(
		context_, options_, [this](auto outcome) { attempt_ended(std::move(outcome)); });
}

void RetryingConnector::attempt_ended(iwarp::Connector::Outcome outcome)
{
	context_.loop.retire(std::move(attempt_));
	if (outcome.connection) {
		finish(std::move(*outcome.connection));
		return;
	}
	retry_.start(back_off_);
	back_off_ = smaller<Duration>(2 * back_off_, 200ms);
}

void RetryingConnector::finish(std::optional<iwarp::MpaConnection> connection)
{
	attempt_.reset();
	retry_.stop();
	deadline_.stop();
	done_(std::move(connection));
}

} // namespace c2::emu::paired
