/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Mistakes that QPs which are connected by GID get away with on iWARP, and would not on RoCE.
#pragma once

#include "verbs/queue_pair.h"

namespace c2::emu::paired {

// The caller of each must have asked QpDiagnosis::checking().
void check_request(QueuePair &qp, const WorkRequest &request);
void check_pairing(QpDiagnosis &target, const PairingAttributes &requester);
void check_incoming_read(QpDiagnosis &target, const PairingAttributes &requester);

} // namespace c2::emu::paired
