# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""How rxe fails each verbs test that coming-from-rxe.md lists."""

import re
import signal

NO_COMPLETION = "no completion came"
UNSUPPORTED = ": Operation not supported"
POST_SUCCEEDS = r"try_post.* actual: 0 vs 0"
REREGISTRATION_REFUSED = r"(ibv_rereg_mr|change_access)\(.* Which is: -4 0"
# The numbers are of enum ibv_wc_status.
FLUSHED = "Which is: 5 IBV_WC_LOC_PROT_ERR"

# For each name in the manual, a pattern for the first failure of its tests.
FIRST_FAILURES = {
    "RoceMisuse.MoreReadsThanTheResponderAllowsFail": "Which is: 0 IBV_WC_REM_INV_REQ_ERR",
    "Window.OpensItsRangeAndNoMore": r"read\(page \+ 1\) Which is: 0 IBV_WC_REM_ACCESS_ERR",
    "Extended.AtomicWithANineByteBufferChangesNothing": "Which is: 0 IBV_WC_LOC_LEN_ERR",
    "Basic.UnsupportedOpcodesFailAtPost": POST_SUCCEEDS,
    "RoceUnreliable.ReadsAndAtomicsFailAtPost": POST_SUCCEEDS,
    "Datagram.RdmaOpcodesFailAtPost": f"^status {128 + signal.SIGSEGV}:",
    "Isolation.CqsCountAsLockedMemory": r"cqs\.size.* actual: 300 vs 300",
    "ExtendedIsolation.AChildInheritsNoQueue": "device_mappings.* not with expected exit code",
    "LocalError.BadKey": FLUSHED,
    "LocalError.RangeEndsOneByteLate": FLUSHED,
    "RoceDatagram.AFailedSendStopsOnlyTheSendQueue": FLUSHED,
    "LocalError.ReceiveIntoReadOnlyRegion": "Which is: 2 IBV_WC_LOC_PROT_ERR",
    "LocalError.ReceiveTooShort": "Which is: 2 IBV_WC_LOC_LEN_ERR",
    "RoceMisuse.AReadWithoutInitiatorDepthFails": NO_COMPLETION,
    "LocalError.RequestsPostedInTheErrorStateAreFlushed": NO_COMPLETION,
    "RoceState.AReceiveInResetIsRefused": "bad Which is: NULL",
    "RoceState.ASendBeforeRtsIsRefused": "without setting bad_wr",
    "RoceRemoteError.RaisesAnEventAtTheResponder": r"IBV_EVENT_QP_ACCESS_ERR}\) Actual: false",
    "RoceState.TheFirstPacketInRtrRaisesAnEvent": r"IBV_EVENT_COMM_EST}\) Actual: false",
    "Window.RemoteInvalidationClosesIt": "IBV_WC_WITH_INV Actual: false",
    "RoceState.Sqd*": f"{NO_COMPLETION}|IBV_EVENT_SQ_DRAINED.* Actual: true",
    "RoceXrc.*": "ibv_open_xrcd" + UNSUPPORTED,
    # The test makes every system call fail in this way.
    "Bypass.PostPollAndArmMakeNoSystemCall": "ibv_req_notify_cq" + UNSUPPORTED,
    "DmaBuf.*": f"ibv_reg_dmabuf_mr{UNSUPPORTED}|errno.* Which is: 95 ",
    "ExtendedSize.DeviceMemory": "ibv_alloc_dm.* Actual: false",
    "Memory.DeviceMemoryIsATarget": "ibv_alloc_dm" + UNSUPPORTED,
    "Memory.Reregistration*": REREGISTRATION_REFUSED,
    "Memory.AChangeOfAccess*": REREGISTRATION_REFUSED,
    "ExtendedCq.TimestampsAdvance": "ibv_create_cq_ex" + UNSUPPORTED,
    "ExtendedCq.HasSeveralVectors": "num_comp_vectors.* actual: 1 vs 1",
    # It gives up waiting while its QPs are still in the group.
    "Datagram.MulticastReachesEachAttachedQpOnce": "ibv_destroy_qp: Device or resource busy",
}


def first_failure(result):
    """Return GoogleTest's first failure on one line, or how the program ended if it has none."""
    failures = re.split(r"^.*: Failure$", result.stdout, flags=re.MULTILINE)[1:]
    return " ".join((failures or [f"status {result.status}: {result.stderr}"])[0].split())
