/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What the files of the shared set-up call in each other.
#pragma once

#include "gallery.h"

void open_device(bool is_server);
void create_cq_and_region(void);
void exchange_details(void);
void exchange(const void *sent, void *received, size_t size);
