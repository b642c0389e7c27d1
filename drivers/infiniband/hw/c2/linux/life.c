// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Starts and stops the adapter under its interfaces: for probe and removal, sleep, and recovery. */
#include <linux/interrupt.h>
#include <linux/rtnetlink.h>

#include "c2.h"

#define HEALTH_INTERVAL (2 * HZ)

void c2_schedule_events(struct c2_host *host)
{
	queue_work(host->workqueue, &host->event_work);
}

void c2_mark_dead(struct c2_host *host)
{
	WRITE_ONCE(*host->alive, 0);
}

/* Not on our own queue, which serves memory reclaim and so must not wait for others. */
void c2_schedule_recovery(struct c2_host *host)
{
	queue_work(system_long_wq, &host->recovery_work);
}

static void run_events(struct work_struct *work)
{
	c2_adapter_events(container_of(work, struct c2_host, event_work)->adapter);
}

static void check_health(struct work_struct *work)
{
	struct c2_host *host = container_of(work, struct c2_host, health_work.work);

	c2_adapter_check_health(host->adapter);
	queue_delayed_work(host->workqueue, &host->health_work, HEALTH_INTERVAL);
}

int c2_start(struct c2_host *host)
{
	int err;

	pci_set_master(host->pci);
	err = c2_adapter_start(host->adapter);
	if (err)
		return err;
	host->started = true;
	WRITE_ONCE(*host->alive, 1);
	if (host->ethernet->reg_state == NETREG_UNINITIALIZED) {
		err = c2_register_netdevs(host);
		if (!err)
			err = c2_reserve_adapter_port(host);
	}
	rtnl_lock();
	if (!err)
		err = c2_attach_netdev(host);
	rtnl_unlock();

	enable_and_queue_work(host->workqueue, &host->event_work);
	enable_delayed_work(&host->health_work);
	queue_delayed_work(host->workqueue, &host->health_work, HEALTH_INTERVAL);
	if (!err)
		err = c2_follow_network(host);
	if (!err)
		err = c2_register_device(host);
	if (err)
		c2_stop(host);
	return err;
}

/* Leaves the adapter ready for the next driver, whoever may still be using it. */
void c2_halt(struct c2_host *host)
{
	disable_delayed_work_sync(&host->health_work);
	disable_work_sync(&host->event_work);
	rtnl_lock();
	c2_detach_netdev(host);
	rtnl_unlock();
	c2_adapter_stop(host->adapter);
}

void c2_stop(struct c2_host *host)
{
	if (!host->started)
		return;
	host->started = false;
	/* Its users need events, and a check on the adapter's health, until the last has gone. */
	c2_unregister_device(host);
	c2_unfollow_network(host);
	c2_halt(host);
}

/* After c2_stop(). If this fails, the old adapter object stays, stopped. */
int c2_restart(struct c2_host *host)
{
	struct c2_adapter *adapter;
	int err = c2_adapter_create(host, &host->resources, &adapter);

	if (err)
		return err;
	rtnl_lock();
	adapter = xchg(&host->adapter, adapter);
	host->properties = c2_adapter_properties(host->adapter);
	rtnl_unlock();
	c2_sync_interrupts(host);
	c2_adapter_destroy(adapter);
	return c2_start(host);
}

static void recover(struct work_struct *work)
{
	struct c2_host *host = container_of(work, struct c2_host, recovery_work);
	int err;

	c2_stop(host);
	err = pci_device_is_present(host->pci) ? c2_restart(host) : -ENODEV;
	if (err)
		dev_err(&host->pci->dev, "the adapter does not come back: %pe\n", ERR_PTR(err));
}

/* Each work stays disabled for as long as what it needs is not there. */
void c2_init_life(struct c2_host *host)
{
	INIT_WORK(&host->event_work, run_events);
	INIT_DELAYED_WORK(&host->health_work, check_health);
	INIT_WORK(&host->recovery_work, recover);
	disable_work(&host->event_work);
	disable_delayed_work(&host->health_work);
	disable_work(&host->recovery_work);
}
