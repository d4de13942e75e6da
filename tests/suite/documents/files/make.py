"""Writes the files of this folder, with programs that share no code with the readers.

pip install openpyxl xlsxwriter xlwt python-docx python-pptx reportlab pypdf msoffcrypto-tool pillow
"""
import datetime as dt
import io
import zipfile

import docx
import openpyxl
import pptx
import pypdf
import xlsxwriter
import xlwt
from msoffcrypto.format.ooxml import OOXMLFile
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import cidfonts, pdfmetrics
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import SimpleDocTemplate, Table

HEADER = ["日期", "词", "货号", "邮编", "转化", "花费"]
ROWS = [
    [dt.date(2026, 12, 3), "瑜伽垫 | 加厚", "007431", 10020, 0.125, 86.456],
    [dt.datetime(2026, 12, 4, 9, 30), "两\n行", "000012", 518000, 0.07, -1200],
]
# 31 is a date format that Chinese versions of Excel have built in, so the file does not spell it out.
FORMATS = [31, "General", "@", "000000", "0.0%", '"¥"#,##0.0']

book = xlsxwriter.Workbook("orders.xlsx")
sheet = book.add_worksheet("订单")
sheet.merge_range("A1:F1", "十二月")
sheet.write_row(2, 0, HEADER)
for row, values in enumerate(ROWS, 3):
    for column, value in enumerate(values):
        sheet.write(row, column, value, book.add_format({"num_format": FORMATS[column]}))
sheet.set_row(4, options={"hidden": True})
sheet = book.add_worksheet("合计")
sheet.write_row(0, 0, ["总计", "=SUM(订单!F4:F5)"])
sheet.hide()
book.close()

book = xlwt.Workbook()
sheet = book.add_sheet("订单")
sheet.write_merge(0, 0, 0, 5, "十二月")
for column, name in enumerate(HEADER):
    sheet.write(2, column, name)
for row, values in enumerate(ROWS, 3):
    for column, value in enumerate(values):
        sheet.write(row, column, value, xlwt.easyxf(num_format_str=FORMATS[column] if column else "m/d/yy"))
sheet.row(4).hidden = True
book.save("orders.xls")

book = openpyxl.Workbook()
book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
book.active.append(["day", "time", "span", "yes", "code", "sum", "formula"])
book.active.append([dt.date(2026, 12, 3), dt.time(9, 5), dt.timedelta(hours=30), True, 6901234567892, 0.1 + 0.2, "=F2*2"])
book.save("values.xlsx")

book = xlsxwriter.Workbook("calculated.xlsx")
sheet = book.add_worksheet()
for column, (formula, result) in enumerate([("=1+1", 2), ("=1-1", 0), ("=1/0", "#DIV/0!")]):
    sheet.write_formula(0, column, formula, None, result)
book.close()

book = xlsxwriter.Workbook("formats.xlsx")
sheet = book.add_worksheet()
CODES = ["+0%;-0%", '0"%"', "[$€-407] #,##0.00", '_ "¥"* #,##0.00_ ;_ "¥"* -#,##0.00_ ', '0.0,"k"', '0"."0,"万"', "000-0000", "# ?/?"]
CODES += ['"盈"0;"亏"0', '0"元";-0"元"']
for column, code in enumerate(CODES):
    sheet.write(0, column, [-0.05, 5, 1234.5, -3, 12345, 12345, 600042, 0.5, -5, -5][column], book.add_format({"num_format": code}))
book.close()

with open("values.xlsx", "rb") as plain, open("locked.xlsx", "wb") as locked:
    OOXMLFile(plain).encrypt("secret", locked)

brief = docx.Document()
brief.add_heading("春季海报", 1)
brief.add_paragraph("主色用深蓝。")
for cell, text in zip(brief.add_table(2, 2)._cells, ["物料", "尺寸", "横幅", "1200x400"]):
    cell.text = text
brief.save("brief.docx")

reviewed, dot = docx.Document(), io.BytesIO()
Image.new("L", (4, 4)).save(dot, "PNG")
reviewed.add_comment(reviewed.add_paragraph("初稿").runs, "请改标题")
reviewed.add_picture(dot)
reviewed.save("reviewed.docx")

book = xlwt.Workbook()
sheet = book.add_sheet("Sheet1")
sheet.write(0, 0, 3)
sheet.write(0, 1, xlwt.Formula("A1*2"))
book.save("formula.xls")

deck = pptx.Presentation()
for title, point in [("第一季度", "销量上升"), ("第二季度", "库存不足")]:
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = title, point
slide.notes_slide.notes_text_frame.text = "先讲补货"
deck.save("deck.pptx")

pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
SCAN = ImageReader(Image.new("L", (1240, 1754), 230))


def pdf(name, pages):
    canvas = Canvas(name, invariant=True)
    for lines in pages:
        if lines is SCAN:
            canvas.drawImage(SCAN, 0, 0, 595, 842)
        for number, line in enumerate([] if lines is SCAN else lines):
            canvas.setFont("Helvetica" if line.isascii() else "STSong-Light", 11)
            canvas.drawString(72, 760 - 16 * number, line)
        canvas.showPage()
    canvas.save()


TERMS = ["Goods are sent within three days.", "Returns are free for a month.", "Prices include tax."]
pdf("report.pdf", [SCAN, TERMS, ["退货期限为三十天。", "运费由卖家承担。", "价格已经含税。"]])
pdf("scan.pdf", [SCAN, SCAN])
pdf("terms.pdf", [TERMS])
GRID = [("GRID", (0, 0), (-1, -1), 0.5, "black"), ("FONT", (0, 0), (-1, -1), "STSong-Light")]
ENTRIES = [[f"2026-12-{day:02}", f"货款 A{day}", day * 3.5] for day in range(1, 9)]
SimpleDocTemplate("statement.pdf", invariant=True).build([Table([["日期", "摘要", "金额"]] + ENTRIES, style=GRID)])
for name, password in [("locked.pdf", "secret"), ("no-printing.pdf", "")]:
    writer = pypdf.PdfWriter(clone_from="terms.pdf")
    writer.encrypt(password, "owner", algorithm="AES-256")
    writer.write(name)

writer = pypdf.PdfWriter()
page = writer.add_page(pypdf.PdfReader("report.pdf").pages[2])
page["/Resources"]["/Font"]["/F2"][pypdf.generic.NameObject("/Encoding")] = pypdf.generic.NameObject("/GBK-EUC-H")
writer.write("gbk-font.pdf")

with zipfile.ZipFile("photos.zip", "w") as archive:
    archive.writestr("a.txt", "a")
