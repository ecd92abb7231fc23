//! The records of an image whose objects are not known, as those of LTO mostly are not.

use foldhash::HashSet;
use probelink::ObjectId;
use probelink::comdat::pseudo::{Guid, Reader};
use probelink::section_names::DESCRIPTORS;

use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::ledger::{Ledger, LedgerObject, State};
use crate::records::bitcode_descriptors;
use crate::sections::image::Image;
use crate::sections::object::StreamObject;

/// They become one more object of the ledger, which must get no other before [`finish`](Self::finish).
pub(super) struct UnknownRecords<'r> {
    id: ObjectId,
    object: StreamObject<'r>,
    owners: Vec<Guid>,
}

impl<'r> UnknownRecords<'r> {
    pub fn new(ledger: &Ledger, image: &Image) -> Self {
        let object = StreamObject::new(&image.path.to_string_lossy(), image.byte_order());
        Self { id: ledger.next_object(), object, owners: Vec::new() }
    }

    /// Enters each record of `stream`.
    pub fn add(&mut self, ledger: &mut Ledger, stream: &'r [u8], state: State) -> Result<(), Error> {
        for record in self.object.add_records(stream)? {
            self.owners.push(record.owner);
            ledger.add_piece(self.id.piece(record.piece), state);
        }
        Ok(())
    }

    /// Gives the records the descriptors of the link's bitcode, and else those of the image.
    ///
    /// Returns whether some record is of a function that no known bitcode describes.
    pub fn finish<'a: 'r>(
        mut self,
        ledger: &mut Ledger<'r>,
        image: &Image,
        inputs: &LinkInputs<'a>,
    ) -> Result<bool, Error> {
        let mut described: HashSet<Guid> = HashSet::default();
        if !self.owners.is_empty() {
            let order = image.byte_order();
            let mut stream = Vec::new();
            for descriptor in bitcode_descriptors::prevailing(inputs.all.iter())? {
                descriptor.key.encode(&descriptor.name, order, &mut stream);
                described.insert(descriptor.key.guid);
            }
            let of_image = image.contents(DESCRIPTORS)?;
            let mut reader = Reader::new(&of_image, order);
            while let Some(descriptor) =
                reader.descriptor().map_err(|cause| image.damaged_stream(DESCRIPTORS, cause))?
            {
                if !described.contains(&descriptor.key.guid) {
                    stream.extend_from_slice(descriptor.bytes);
                }
            }
            self.object.add_descriptors(inputs.store.files.keep(stream.into()))?;
        }
        ledger.add_object(LedgerObject::OfImage(self.object.object.into()));
        Ok(self.owners.iter().any(|owner| !described.contains(owner)))
    }
}
