# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
obj-m := drivers/infiniband/hw/c2/
