// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The PCI driver. Each step of the probe registers its own undoing, so there is no remove. */
#include <linux/interrupt.h>
#include <linux/module.h>

#include "c2.h"

MODULE_DESCRIPTION("Ammasso AMSO1100 iWARP driver");
MODULE_LICENSE("Dual BSD/GPL");

enum { BAR_REGISTERS = 0, BAR_DOORBELLS = 2, BAR_RAM = 4 };

static bool has_extension(struct pci_dev *pci)
{
	u32 signature;
	u8 at;

	for (at = pci_find_capability(pci, PCI_CAP_ID_VNDR); at;
	     at = pci_find_next_capability(pci, at, PCI_CAP_ID_VNDR))
		if (!pci_read_config_dword(pci, at + 4, &signature) &&
		    signature == C2_EXTENSION_SIGNATURE)
			return true;
	return false;
}

static int map_bar(struct pci_dev *pci, int bar, void __iomem **mapping)
{
	int err;

	if (!(pci_resource_flags(pci, bar) & IORESOURCE_MEM))
		return dev_err_probe(&pci->dev, -ENODEV, "BAR%d is not memory\n", bar);
	err = pcim_iomap_regions(pci, BIT(bar), C2_NAME);
	if (err)
		return dev_err_probe(&pci->dev, err, "cannot map BAR%d\n", bar);
	*mapping = pcim_iomap_table(pci)[bar];
	return 0;
}

static int enable(struct c2_host *host, struct c2_resources *resources)
{
	struct pci_dev *pci = host->pci;
	int vectors = -ENOSPC;
	int err;

	err = pcim_enable_device(pci) ?: map_bar(pci, BAR_REGISTERS, &host->registers) ?:
		      map_bar(pci, BAR_DOORBELLS, &host->doorbells) ?:
		      map_bar(pci, BAR_RAM, &host->ram);
	if (err)
		return err;

	/* The C++ cannot say __iomem, and uses it as memory. */
	resources->ram = (__force u8 *)host->ram;
	resources->ram_size = pci_resource_len(pci, BAR_RAM);
	resources->registers_size = pci_resource_len(pci, BAR_REGISTERS);
	resources->doorbells_size = pci_resource_len(pci, BAR_DOORBELLS);
	resources->extended = has_extension(pci);

	/* The card has only been seen with its rings below 4 GiB. */
	err = dma_set_mask(&pci->dev, DMA_BIT_MASK(64))
		      ?: dma_set_coherent_mask(&pci->dev,
					       DMA_BIT_MASK(resources->extended ? 64 : 32));
	if (err)
		return err;
	dma_set_max_seg_size(&pci->dev, UINT_MAX);
	pci_set_master(pci);

	if (resources->extended)
		vectors = pci_alloc_irq_vectors(
			pci, C2_VECTOR_COMPLETION + 1,
			C2_VECTOR_COMPLETION +
				clamp(num_online_cpus(), 4U, C2_MAX_COMPLETION_VECTORS),
			PCI_IRQ_MSIX);
	resources->vectors = max(vectors, 0);
	if (vectors < 0)
		vectors = pci_alloc_irq_vectors(pci, 1, 1, PCI_IRQ_INTX);
	return min(vectors, 0);
}

static irqreturn_t line_interrupt(int number, void *data)
{
	struct c2_irq *irq = data;

	return IRQ_RETVAL(c2_adapter_line_interrupt(irq->host->adapter));
}

static irqreturn_t vector_interrupt(int number, void *data)
{
	struct c2_irq *irq = data;

	c2_adapter_vector_interrupt(irq->host->adapter, irq->vector);
	return IRQ_HANDLED;
}

static int request_interrupts(struct c2_host *host, unsigned int vectors)
{
	struct pci_dev *pci = host->pci;

	for (; host->irq_count < max(vectors, 1U); host->irq_count++) {
		struct c2_irq *irq = &host->irqs[host->irq_count];
		int err;

		*irq = (struct c2_irq){host, host->irq_count};
		err = devm_request_irq(&pci->dev, pci_irq_vector(pci, irq->vector),
				       vectors ? vector_interrupt : line_interrupt,
				       vectors ? 0 : IRQF_SHARED, C2_NAME, irq);
		if (err)
			return err;
	}
	return 0;
}

static void run_events(struct work_struct *work)
{
	c2_adapter_events(container_of(work, struct c2_host, event_work)->adapter);
}

static void free_host(void *data)
{
	struct c2_host *host = data;

	if (host->workqueue)
		destroy_workqueue(host->workqueue);
	ib_dealloc_device(&host->ib);
}

static void destroy_adapter(void *data)
{
	struct c2_host *host = data;

	c2_adapter_destroy(host->adapter);
}

static void stop_adapter(void *data)
{
	struct c2_host *host = data;

	disable_work_sync(&host->event_work);
	c2_adapter_stop(host->adapter);
}

static int start_adapter(struct c2_host *host)
{
	struct device *dev = &host->pci->dev;
	struct c2_resources resources;
	int err;

	err = enable(host, &resources) ?: c2_adapter_create(host, &resources, &host->adapter) ?:
		      devm_add_action_or_reset(dev, destroy_adapter, host);
	if (err)
		return err;
	host->properties = c2_adapter_properties(host->adapter);

	/* The interrupt handlers use the Ethernet interface's NAPI, so that must outlast them. */
	return c2_create_netdevs(host) ?: request_interrupts(host, resources.vectors) ?:
		       devm_add_action_or_reset(dev, stop_adapter, host) ?:
		       c2_adapter_start(host->adapter);
}

static int c2_probe(struct pci_dev *pci, const struct pci_device_id *id)
{
	struct c2_host *host = ib_alloc_device(c2_host, ib);
	int err;

	if (!host)
		return -ENOMEM;
	host->pci = pci;
	INIT_WORK(&host->event_work, run_events);
	/* Storage reconnects through it. */
	host->workqueue = alloc_workqueue(C2_NAME, WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	err = devm_add_action_or_reset(&pci->dev, free_host, host);
	if (err || !host->workqueue)
		return -ENOMEM;

	err = start_adapter(host) ?: c2_follow_network(host) ?: c2_register_netdevs(host) ?:
		      c2_reserve_adapter_port(host) ?: c2_register_device(host);
	if (err)
		return dev_err_probe(&pci->dev, err, "cannot start the adapter\n");
	ibdev_info(&host->ib, "%s adapter on %s\n",
		   host->properties->extended ? "extended" : "classic",
		   netdev_name(host->rdma_netdev));
	return 0;
}

/* The next kernel must not find DMA running. */
static void c2_shutdown(struct pci_dev *pci)
{
	pci_clear_master(pci);
}

static const struct pci_device_id c2_ids[] = {{PCI_DEVICE(C2_PCI_VENDOR, C2_PCI_DEVICE)}, {}};
MODULE_DEVICE_TABLE(pci, c2_ids);

static struct pci_driver c2_driver = {
	.name = C2_NAME,
	.id_table = c2_ids,
	.probe = c2_probe,
	.shutdown = c2_shutdown,
};
module_pci_driver(c2_driver);
